"""What every model is: a `score`, a `loss`, and optionally a fused kernel that descends the same loss faster."""

import multiprocessing
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt
from torch import Tensor

from penchant import kernels
from penchant.conf.validation import Automatic, checked, overridden
from penchant.datamodules.base import DataModule
from penchant.datamodules.data import settings as data_settings
from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.source import Source, from_checkpoint, to_checkpoint
from penchant.datamodules.triples import TriplesDataModule
from penchant.errors import InputError
from penchant.kernels import ranks
from penchant.models.base import subclassing
from penchant.models.base.abilities import TimedScore
from penchant.models.base.hooks import Hooks
from penchant.models.base.optimizers import optimizer_name
from penchant.models.base.recency import asks_for_time, can_fade
from penchant.models.base.time_settings import Choices, TimeSettings

type Factors = Annotated[int, Field(ge=1, le=2048)]

TRAINING_DATA, EPOCHS_TRAINED = "training_data", "epochs_trained"  # keys in a checkpoint


class Model(Hooks):
    """A recommender as a LightningModule. Its keywords are its `Settings`, which are the `model.*` settings.

    Subclass it as `class Mine(Model, name="mine")`, make the parameters in `build`, and write `score` and `loss`.
    `penchant.models.base.abilities` lists what else a model may offer.
    """

    class Settings(TimeSettings):
        optimizer: Annotated[str, AfterValidator(optimizer_name)] = "adam"
        learning_rate: Automatic[PositiveFloat] = None  # type: ignore[assignment]
        batch_size: PositiveInt = 4096
        averaging: Automatic[bool] = False

    registry: ClassVar[dict[str, type[Model]]] = {}
    name: ClassVar[str]
    datamodule: ClassVar[type[DataModule]] = TriplesDataModule  # which makes the batches that `loss` takes
    feedback: data_settings.Feedback = "implicit"
    user_tables: tuple[str, ...] = ()  # weights with a row for each user; `forget` also finds them by their shape

    # `fused_step(batch)` takes one step on `loss` in place, at `self.learning_rate`, and returns the batch's loss.
    fused_step: Callable[[Any], float | Tensor] | None = None
    kernel_has_learning_rate = True
    handles_time = False  # if false, `Ranker` adds recency and trend to the scores
    has_exact_fold_in = False  # whether fold-in gives a user the very weights that training would

    default_epochs = 30  # used when there is nothing to validate on
    max_epochs = 1000  # 0 for a model that is complete after `initialize`
    patience = 30  # epochs without a gain before training stops
    min_gain = 0.0005  # relative; a smaller gain is kept, but does not restart the patience
    stops_early = True  # false if more epochs never hurt; it then trains for `default_epochs`
    update_share = 1 / 8  # an update trains for this share of the first training's epochs

    # How ranks share a fused kernel's work: each solves its own rows, or each descends and they merge their changes.
    distributes: ClassVar[Literal["solving", "merging"] | None] = None

    settings: Settings
    data: Interactions  # the training rows, from `attach` on

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None or not subclassing.is_built_in(cls):
            cls.name = name or cls.__name__
            Model.registry[cls.name] = cls
        subclassing.check_constructor(cls)
        subclassing.drop_stale_shortcuts(cls)

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.settings = checked(self.Settings, overridden(subclassing.default_settings(type(self)), settings), "model.")
        self.source: Source | None = None  # the ids, once a datamodule or a checkpoint has given them
        self.is_warm_started = False
        self.open_settings = {name for name, value in self.settings if value is None}  # validation picks these
        if self.fused and self.fused_step is None:
            raise InputError(f"{self.name} has no fused kernel for its own score and loss. Set model.optimizer=adam.")

    # What a model writes.

    def build(self) -> None:
        """Make the parameters and buffers. `self.data` gives their sizes."""

    def initialize(self) -> None:
        """Set the starting weights from the data. Loading a saved model skips this."""

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        """The score of each (user, item) pair: (n,), (n,) → (n,)."""
        raise NotImplementedError

    def loss(self, batch: Any) -> Tensor:
        """The objective, summed over a batch of `datamodule`."""
        raise NotImplementedError

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        """Yield (name, value) for the settings to fill in if null. A value may depend on the data and earlier ones."""
        yield "learning_rate", 0.005

    def validation_choices(self) -> Choices:
        """Yield (name, values to try on validation) for null settings that act after training, such as `half_life`."""
        if self.feedback == "implicit" and not self.handles_time and self.data.times is not None:
            yield from self.settings.time_choices(self.data, can_fade(self))

    def needs(self) -> Needs:
        """What the datamodule must read."""
        return Needs(self.feedback)

    def loader_options(self) -> dict[str, Any]:
        """The keywords of the datamodule's loader."""
        return {"batch_size": None if self.fused else self.settings.batch_size}

    @property
    def can_score_at_a_time(self) -> bool:
        """Whether `time=` can change a known user's scores. If not, it logs a warning."""
        return self.handles_time or asks_for_time(self) or isinstance(self, TimedScore)

    # Rough costs, which size the work and the checks of memory.

    @property
    def fused(self) -> bool:
        return self.settings.optimizer == "fused"

    @property
    def width(self) -> int:
        """About how many floats a score gathers for each side."""
        return getattr(self.settings, "factors", 0)

    @property
    def example_cost(self) -> float:
        """The time to train on one example, in plain SGD steps. It spaces out validation."""
        return 2 if self.fused else 30

    def training_bytes(self, data: Interactions) -> int:
        """The memory that training needs, besides the matrix and a row of factors for each user and item."""
        return 0

    # Which weights belong to whom, for `update`, `forget`, fold-in and distributed training.

    def warm_start(self, old: Self) -> None:
        """Initialize for an update, and then copy the weights of `old`, which may have fewer users and items."""
        self.initialize()
        copy_rows(old.state_dict(), self)

    def weights_for(self, kept: Tensor | None, users: int) -> dict[str, Tensor]:
        """The state dict with only the `kept` users or, if that is None, with `users` new users at zero."""
        weights = self.state_dict()
        for name in self.user_tables:
            table = weights[name]
            weights[name] = table.new_zeros(users, *table.shape[1:]) if kept is None else table[kept]
        return weights

    def owners(self, name: str) -> Tensor:
        """The user whom each row of a parameter belongs to, or −1."""
        rows = torch.arange(len(self.get_parameter(name)), device=self.device)
        return rows if name in self.user_tables else rows.fill_(-1)

    # Getting the data: from a run, a datamodule or a checkpoint.

    def attach(self, data: Interactions) -> Self:
        """Take the training rows, fill in the automatic settings, and build the parameters."""
        self.data = data
        for name, value in self.automatic_settings():
            if getattr(self.settings, name) is None:
                self.settings = self.settings.model_copy(update={name: value})
        self.learning_rate = self.settings.learning_rate
        self.build()
        self.settings.check_times(data, ranking=self.feedback == "implicit")
        return self

    def unattached(self) -> Self:
        """A new model with these settings, and no data."""
        return type(self)(**dict(self.settings))

    def for_other_users(self, data: Interactions) -> Self:
        """A model of the same structure for the users of `data`, whose weights are yet to be set."""
        return self.unattached().attach(data)

    def place(self, device: torch.device, data: Interactions | None = None) -> Self:
        """Move the weights and the rows to a device. `data` replaces the rows, and has the same users and items."""
        data = self.data if data is None else data
        data = data if data.values.device == device else kernels.moved(data, device)
        if data is not self.data:
            self.clear_caches()
        for module in self.modules():
            if hasattr(module, "data"):
                module.data = data  # type: ignore[assignment]
        return self.to(device)

    def change_settings(self, values: Mapping[str, Any]) -> None:
        """Change settings that act after training, such as `half_life`."""
        self.settings = self.settings.model_copy(update=values)
        self.hparams.update(values)
        if self.handles_time:  # for any other model only a new `Ranker` reads them
            self.clear_caches()

    def clear_caches(self) -> None:
        """Drop every `cached_property`, since the weights or the rows that it came from have changed."""
        for module in self.modules():
            for name in list(vars(module)):
                if isinstance(getattr(type(module), name, None), cached_property):
                    delattr(module, name)

    def setup(self, stage: str) -> None:
        datamodule, device = self._datamodule, self.trainer.strategy.root_device
        assert datamodule.train is not None
        if stage == "fit" and self.max_epochs and not issubclass(datamodule.loader, self.datamodule.loader):
            raise InputError(
                f"{type(self).__name__}.datamodule is {self.datamodule.__name__}, whose batches its loss takes. "
                f"Use that in place of {type(datamodule).__name__}."
            )
        if self.source and datamodule.source and not self.source.has_ids_of(datamodule.source):
            raise InputError(
                "The model has other users or items than this datamodule. "
                "Use a new model, or `update` or `evaluate` on penchant.Recommender.from_model(model)."
            )
        self.source = self.source or datamodule.source
        if not hasattr(self, "data"):
            self.attach(datamodule.train).place(device).initialize()
        elif datamodule.dataset:
            self.place(device, datamodule.train if stage == "fit" else None)
        if stage in ("fit", "validate") and (datamodule.dataset or datamodule.train_loader is None):
            datamodule.prepare_for(self)
        for weights in self.parameters():
            weights.requires_grad &= weights.numel() > 0  # DDP would wait for an empty one's gradient
        self.hparams.update(self.settings.model_dump(mode="json"))

    def teardown(self, stage: str) -> None:
        self.to(self.data.values.device)  # Lightning has moved the weights to the host, but not the rows
        if stage == "fit":
            self.clear_caches()
        if self.trainer.world_size > 1 and multiprocessing.parent_process() and not ranks.groups:
            # Under ddp_spawn only the state dict returns to the main process, whose model has no data yet.
            self.register_state_dict_post_hook(lambda model, state, *_: model.on_save_checkpoint(state))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.source and not self.data.shard:
            checkpoint[TRAINING_DATA] = to_checkpoint(self.data, self.source)
            if "epoch" in checkpoint:  # or else it is a bare state dict
                checkpoint[EPOCHS_TRAINED] = self.epochs_trained

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not hasattr(self, "data"):
            if TRAINING_DATA not in checkpoint:
                raise InputError("This checkpoint holds no rows, and can only resume its run. Use penchant.load.")
            data, self.source = from_checkpoint(checkpoint[TRAINING_DATA])
            self.attach(data)
        self.epochs_trained = checkpoint.get(EPOCHS_TRAINED)
        saved = checkpoint.get("hyper_parameters", {})
        self.change_settings(
            {name: saved[name] for name in self.open_settings & TimeSettings.model_fields.keys() & saved.keys()}
        )

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """As in torch. A tensor that `build` left empty, for `initialize` to size, takes the size that it is given."""
        if TRAINING_DATA in (state := dict(state_dict)):
            self.on_load_checkpoint({TRAINING_DATA: state.pop(TRAINING_DATA)})
        for name, tensor in self.state_dict(keep_vars=True).items():
            if name in state and not tensor.numel():
                tensor.data = tensor.new_empty(state[name].shape)
        self.clear_caches()
        return super().load_state_dict(state, strict, assign)


def copy_rows(weights: Mapping[str, Tensor], model: Model) -> None:
    """Copy each tensor of `weights` into the first rows of the model's tensor of that name."""
    ours = model.state_dict()
    for name, tensor in weights.items():
        (ours[name][: len(tensor)] if tensor.dim() else ours[name]).copy_(tensor)
