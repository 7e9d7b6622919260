"""One Lightning fit of one model."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment

from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError, suggest
from penchant.evaluation.evaluator import Evaluator
from penchant.kernels import ranks
from penchant.models import Model
from penchant.models.base.averaging import Averaging
from penchant.models.base.merging import Merging
from penchant.training.checkpoints import CheckpointFile
from penchant.training.config import RunConfig
from penchant.training.devices import refuse_if_too_large
from penchant.training.global_state import quiet_lightning, seeded
from penchant.training.progress import EpochBar, Throughput
from penchant.training.stopping import StopAtBest

STEP_COST, CHECK_COST = 30_000, 150_000  # Lightning's overheads, in training examples


@dataclass
class Outputs:
    """Where a fit reports. By default, nowhere."""

    title: str | None = None  # of the progress bar
    logger: Logger | None = None
    callbacks: list[Callback] = field(default_factory=list)
    resume_from: Path | None = None


Watcher = Callable[[str], Outputs]


def new_model(config: RunConfig, data: Interactions, start: Callable[[Model], None] | None = None) -> Model:
    """`start` sets the first weights, in place of `initialize`."""
    refuse_if_too_large(config.model, config.settings, data, config.device)
    model = config.model(data, config.settings)
    (start or config.model.initialize)(model.place(config.device))
    return model


def fit_model(
    config: RunConfig,
    data: Interactions,
    epochs: int | None,
    evaluator: Evaluator | None,
    outputs: Outputs,
    start: Callable[[Model], None] | None = None,
    warm: bool = False,
) -> tuple[Model, int]:
    """Train for `epochs`, or until the exam stops improving. Returns the model and the epochs that it holds.

    `warm` says that `start` sets trained weights.
    """
    with seeded(config.run.seed, config.run.deterministic, config.device), quiet_lightning():
        model = new_model(config, data, start)
        if not model.max_epochs:
            return model, 0
        datamodule = model.datamodule()
        datamodule.seed, datamodule.evaluator = config.run.seed, evaluator
        examples, epochs = int(data.total(datamodule.examples)), model.planned_epochs(epochs, evaluator is not None)

        callbacks = [*outputs.callbacks, Throughput(examples)]
        if data.shard and model.distributes == "merging":
            datamodule.seed += ranks.rank() << 64
            datamodule.cut_into(model.merges_per_epoch)
            callbacks.insert(0, Merging(model.merges_per_epoch))
        if model.settings.averaging:
            callbacks.append(Averaging(warm))
        if outputs.title:
            callbacks.append(EpochBar(outputs.title, epochs, evaluator.monitor if evaluator else None))
        # Spacing comes from sizes and not from a clock, so that a run repeats.
        spacing = (
            ceil(2 * (evaluator.cost + CHECK_COST) / (examples * model.example_cost + STEP_COST)) if evaluator else 1
        )
        spacing = min(spacing, model.patience, epochs or model.max_epochs)
        stopper = None
        if evaluator and epochs is None:
            stopper = StopAtBest(evaluator.monitor, evaluator.higher_is_better, max(model.patience, 2 * spacing))
            callbacks.insert(0, stopper)

        trainer = _trainer(
            config.run.trainer | {"accelerator": config.device.type},
            config.device,
            max_epochs=epochs or model.max_epochs,
            check_val_every_n_epoch=spacing,
            limit_val_batches=None if evaluator else 0,
            callbacks=callbacks,
            logger=outputs.logger or False,
        )
        trainer.fit(model, datamodule=datamodule, ckpt_path=outputs.resume_from, weights_only=True)
        model.trainer = None
    model.to(config.device).eval()  # Lightning has moved the weights to the host
    return model, stopper.best_epochs if stopper and stopper.best_epochs else trainer.current_epoch


def _trainer(settings: dict[str, Any], device: torch.device, **ours: Any) -> Trainer:
    """Of one device: ranks exchange what they must themselves, where DDP would sum every gradient at each step."""
    known = inspect.signature(Trainer).parameters
    for name in settings.keys() - known:
        raise InputError(f"There is no setting trainer.{name}. {suggest(name, known)}")
    alone = {"devices": [device.index] if device.type == "cuda" else 1, "num_nodes": 1}
    settings = settings | alone | {"plugins": [CheckpointFile(), LightningEnvironment()]}
    plain: dict[str, Any] = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    plain |= {"num_sanity_val_steps": 0, "inference_mode": False}
    arguments: dict[str, Any] = {**plain, **ours, **settings}
    try:
        return Trainer(**arguments)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"A trainer setting is not valid: {error}") from None
