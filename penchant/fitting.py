"""One Lightning fit of one model."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.loggers import Logger

from penchant.datamodules.interactions import Interactions
from penchant.devices import refuse_if_too_large
from penchant.errors import InputError, suggest
from penchant.evaluation.exam import Exam
from penchant.evaluation.progress import EpochBar, Throughput
from penchant.evaluation.stopping import StopAtBest
from penchant.models import Model
from penchant.models.averaging import Averaging
from penchant.recipe import Recipe
from penchant.scoped import quiet_lightning, seeded

STEP_COST, CHECK_COST = 30_000, 150_000  # Lightning's overheads, in training examples


@dataclass
class Outputs:
    """Where a fit reports. By default, nowhere."""

    title: str | None = None  # of the progress bar
    logger: Logger | None = None
    callbacks: list[Callback] = field(default_factory=list)
    resume_from: Path | None = None


Watcher = Callable[[str], Outputs]


def fit_model(
    recipe: Recipe,
    data: Interactions,
    epochs: int | None,
    exam: Exam | None,
    outputs: Outputs,
    start: Callable[[Model], None] | None = None,
) -> tuple[Model, int]:
    """Train for `epochs`, or until the exam stops improving. Returns the model and the epochs that it holds.

    `start` sets the first weights, in place of `initialize`.
    """
    with seeded(recipe.run.seed, recipe.run.deterministic, recipe.device), quiet_lightning():
        refuse_if_too_large(recipe.model, recipe.settings, data, recipe.device)
        model = recipe.model(data, recipe.settings)
        (start or recipe.model.initialize)(model.place(recipe.device))
        if not model.max_epochs:
            return model, 0
        datamodule = model.datamodule()
        datamodule.seed, datamodule.exam = recipe.run.seed, exam
        if epochs is None and not (exam and model.stops_early):
            epochs = model.default_epochs

        callbacks = [*outputs.callbacks, Throughput(datamodule.examples)]
        if model.settings.averaging:
            callbacks.append(Averaging())
        if outputs.title:
            callbacks.append(EpochBar(outputs.title, epochs, exam.monitor if exam else None))
        # Spacing comes from sizes and not from a clock, so that a run repeats.
        spacing = (
            ceil(2 * (exam.cost + CHECK_COST) / (datamodule.examples * model.example_cost + STEP_COST)) if exam else 1
        )
        spacing = min(spacing, model.patience, epochs or model.max_epochs)
        stopper = None
        if exam and epochs is None:
            stopper = StopAtBest(exam.monitor, exam.higher_is_better, max(model.patience, 2 * spacing))
            callbacks.insert(0, stopper)

        trainer = _trainer(
            recipe.run.trainer | {"accelerator": recipe.device.type},
            max_epochs=epochs or model.max_epochs,
            check_val_every_n_epoch=spacing,
            limit_val_batches=None if exam else 0,
            callbacks=callbacks,
            logger=outputs.logger or False,
        )
        trainer.fit(model, datamodule=datamodule, ckpt_path=outputs.resume_from, weights_only=True)
        model.trainer = None
    # Lightning has moved the weights to the host.
    return model.to(
        recipe.device
    ).eval(), stopper.best_epochs if stopper and stopper.best_epochs else trainer.current_epoch


def _trainer(settings: dict[str, Any], **ours: Any) -> Trainer:
    known = inspect.signature(Trainer).parameters
    for name in settings.keys() - known:
        raise InputError(f"There is no setting trainer.{name}. {suggest(name, known)}")
    if settings["devices"] != 1 or settings.get("num_nodes", 1) != 1:
        raise InputError("Penchant trains on one device. Leave trainer.devices and trainer.num_nodes at 1.")
    plain: dict[str, Any] = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    plain |= {"num_sanity_val_steps": 0, "inference_mode": False}
    arguments: dict[str, Any] = {**plain, **ours, **settings}
    try:
        return Trainer(**arguments)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"A trainer setting is not valid: {error}") from None
