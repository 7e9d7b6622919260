"""One Lightning fit of one model."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import ModelCheckpoint, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger

from penchant.datamodules.base import DataModule
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.source import Source
from penchant.errors import InputError, suggest
from penchant.kernels import ranks
from penchant.models import Model
from penchant.models.base.merging import Merging, spans_per_epoch
from penchant.training.config import RunConfig
from penchant.training.devices import explaining_gpu_memory, refuse_if_too_large
from penchant.training.global_state import SeedEachEpoch, quiet_lightning, seeded
from penchant.training.stopping import StopAtBest
from penchant.training.strategies import strategy_settings

STEP_COST, CHECK_COST = 30_000, 150_000  # Lightning's overheads, in training examples
LIGHTNING_FEATURES = {  # off unless a callback asks for them
    "enable_checkpointing": ModelCheckpoint,
    "enable_progress_bar": ProgressBar,
    "enable_model_summary": ModelSummary,
}


@dataclass
class Outputs:
    """How a fit is run and where it reports. By default, nowhere."""

    trainer_class: Callable[..., Trainer] = Trainer
    trainer_settings: dict[str, Any] = field(default_factory=dict)
    logger: Logger | None = None
    callbacks: list[Callback] = field(default_factory=list)
    resume_from: Path | None = None
    source: Source | None = None  # the raw ids; a checkpoint without them can resume a fit, but not serve


class RefuseValidationSchedules(Callback):
    """A run skips validation in most epochs and in all of the refit, which must repeat the same schedule."""

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        for schedule in trainer.lr_scheduler_configs:
            if schedule.reduce_on_plateau and str(schedule.monitor).startswith("val/"):
                raise InputError(
                    f"The scheduler monitors {schedule.monitor}, but a run does not validate in every epoch. "
                    'Set its monitor to "train/loss", or use a Trainer of your own.'
                )


type Watcher = Callable[[str], Outputs]  # gives the outputs for a stage, such as "train" or "refit"


def new_model(config: RunConfig, data: Interactions, start: Callable[[Model], None] | None = None) -> Model:
    """A model attached to `data`, on the run's device. `start`, if given, sets its weights in place of `initialize`."""
    refuse_if_too_large(config.model, data, config.device)
    model = config.model.unattached().attach(data).place(config.device)
    (start or type(model).initialize)(model)
    return model


@explaining_gpu_memory()
def fit_model(
    config: RunConfig,
    datamodule: DataModule,
    epochs: int | None,
    outputs: Outputs,
    start: Callable[[Model], None] | None = None,
) -> tuple[Model, int]:
    """Train a new model.

    Args:
        config: The run's settings.
        datamodule: Holds the training rows, and any validation rows.
        epochs: How many to train. None trains until validation stops improving, or else for the model's default.
        outputs: The trainer's settings, logger and callbacks.
        start: Sets the first weights, in place of `Model.initialize`.

    Returns:
        The model, and the number of epochs that its weights were trained for.
    """
    assert datamodule.train is not None
    with seeded(config.run.seed, config.run.deterministic, config.device), quiet_lightning():
        model = new_model(config, datamodule.train, start)
        if not model.max_epochs:
            return model.eval(), 0
        datamodule.source, datamodule.order_seed = outputs.source, config.run.seed + (ranks.rank() << 64)
        datamodule.prepare_for(model)
        model.open_settings = set()  # a run picks them once, for the best epoch

        epochs = planned_epochs(model, epochs, datamodule.validator is not None)
        spacing = _validation_spacing(model, datamodule)
        callbacks: list[Callback] = [SeedEachEpoch(datamodule.order_seed), RefuseValidationSchedules()]
        if model.data.shard and model.distributes == "merging":
            assert datamodule.train_loader is not None
            datamodule.train_loader.cut_into(spans_per_epoch(model.data))
            callbacks.append(Merging())
        stopper = None
        if datamodule.validator and epochs is None:
            stopper = StopAtBest(datamodule.validator.monitor, max(model.patience, 2 * spacing), model.min_gain)
            callbacks.append(stopper)

        ceiling = outputs.trainer_settings.get("max_epochs") or -1
        limit = epochs or model.max_epochs if ceiling < 0 else min(epochs or ceiling, ceiling)
        trainer = _trainer(outputs, model, callbacks, limit, min(spacing, limit) if datamodule.validator else None)
        trainer.fit(model, datamodule=datamodule, ckpt_path=outputs.resume_from, weights_only=True)
        model.trainer = datamodule.trainer = None
        # Some callbacks hold copies of the weights, and a Trainer lingers in reference cycles.
        trainer.callbacks = []  # type: ignore[attr-defined]
    return model.eval(), stopper.best_epochs if stopper and stopper.best_epochs else trainer.current_epoch


def train_further(
    config: RunConfig, datamodule: DataModule, old: Model, epochs: int, new_users: Model | None = None
) -> Model:
    """A model that starts from the old one's weights. `new_users` has those of the users who follow the old ones."""

    def start(model: Model) -> None:
        model.warm_start(old)
        model.is_warm_started = True
        if new_users is not None:
            for name in model.user_tables:
                model.get_parameter(name).data[old.data.user_count :] = new_users.get_parameter(name).data

    return fit_model(config, datamodule, epochs, Outputs(), start)[0]


def update_epochs(model: Model, first_epochs: int) -> int:
    return max(int(first_epochs * model.update_share), 1)


def planned_epochs(model: Model, asked: int | None, validates: bool) -> int | None:
    """How many epochs to train, or None to train until validation stops improving."""
    return asked or (None if validates and model.stops_early else min(model.default_epochs, model.max_epochs))


def _validation_spacing(model: Model, datamodule: DataModule) -> int:
    """The number of epochs between validations. It comes from sizes and not timings, so that a run is reproducible.

    Validation takes at most half as long as training, and an eighth if that leaves four checks within the patience.
    """
    assert datamodule.train_loader is not None
    if datamodule.validator is None:
        return 1
    epoch_cost = model.data.total(datamodule.train_loader.examples) * model.example_cost + STEP_COST
    check = (datamodule.validator.cost + CHECK_COST) / epoch_cost  # in epochs
    return max(min(ceil(2 * check), model.patience), min(ceil(8 * check), model.patience // 4))


def _trainer(
    outputs: Outputs, model: Model, ours: list[Callback], max_epochs: int, validate_every: int | None
) -> Trainer:
    """This rank's trainer."""
    device, settings, known = model.device, outputs.trainer_settings, inspect.signature(Trainer).parameters
    for name in settings.keys() - known:
        raise InputError(f"There is no setting trainer.{name}. {suggest(name, known)}")
    callbacks = [*_as_list(settings.get("callbacks")), *outputs.callbacks]
    if validate_every is None:  # as in a refit
        callbacks = [each for each in callbacks if not str(getattr(each, "monitor", "")).startswith("val/")]
    defaults = {
        **{name: any(isinstance(each, kind) for each in callbacks) for name, kind in LIGHTNING_FEATURES.items()},
        "logger": outputs.logger or False,
        "check_val_every_n_epoch": validate_every or 1,
        "num_sanity_val_steps": 0,
        "enable_autolog_hparams": False,
        "inference_mode": False,
    }
    fixed = strategy_settings(model, settings.get("strategy", "auto"))
    fixed |= {
        "accelerator": device.type,
        "devices": [device.index] if device.type == "cuda" else 1,
        "max_epochs": max_epochs,
        "callbacks": [*ours, *callbacks],
        "plugins": [*fixed["plugins"], *_as_list(settings.get("plugins"))],
    }
    try:
        return outputs.trainer_class(**defaults | settings | fixed)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"A trainer setting is not valid: {error}") from None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] * (value is not None)
