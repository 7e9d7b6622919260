"""What every model is: a `score`, a `loss`, and optionally a fused update that does the same faster."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import torch
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt
from torch import Tensor

from penchant import kernels
from penchant.datamodules.base import DataModule
from penchant.datamodules.data import settings
from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.triples import TriplesDataModule
from penchant.errors import InputError
from penchant.evaluation.evaluator import Evaluator
from penchant.kernels import Sparse
from penchant.models.base.loop import Trainable, optimizer_name
from penchant.models.base.ranker import Ranker

Factors = Annotated[int, Field(ge=1, le=2048)]


class Vectors(NamedTuple):
    """A model as an inner product: its score is `link(offsets[u] + users[u]·items[i])`."""

    users: Tensor
    items: Tensor
    offsets: Tensor | None = None
    complete: bool = True  # or else `pair_terms` is added before the link


class Model(Trainable):
    """Subclass as `class Mine(Model, name="mine")`, make the parameters in `__init__`, and write `score` and `loss`."""

    class Settings(settings.Settings):
        optimizer: Annotated[str, AfterValidator(optimizer_name)] = "adam"
        learning_rate: PositiveFloat | None = None
        batch_size: PositiveInt = 4096
        averaging: bool | None = False

    registry: ClassVar[dict[str, type[Model]]] = {}
    name: ClassVar[str]
    feedback: ClassVar[settings.Feedback] = "implicit"

    user_tables: tuple[str, ...] = ()  # weights with a row for each user; `forget` also finds them by their shape
    usual_epochs, max_epochs = 30, 1000
    patience = 30  # epochs without a gain before training stops
    update_share = 1 / 8  # of the first training's epochs
    stops_early = True  # or else more epochs never hurt, and it trains `default_epochs`
    # How several ranks train it: each solves its own rows exactly, or each descends and they merge their changes.
    distributes: ClassVar[Literal["solving", "merging"] | None] = None
    merges_per_epoch = 8

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name, Model.registry[name] = name, cls

    def __init__(self, data: Interactions, settings: Any) -> None:
        super().__init__()
        self.data, self.settings = data, settings
        for name, value in self.automatic_settings():
            if getattr(self.settings, name) is None:
                self.settings = self.settings.model_copy(update={name: value})
        if self.fused and type(self).fused_step is Model.fused_step:
            raise InputError(f"{self.name} has no fused kernel. Set model.optimizer=adam.")

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        """The score of each (user, item) pair: (n,), (n,) → (n,)."""
        raise NotImplementedError

    def score_at(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        """`score` at the given Unix times, for a model that uses them."""
        return self.score(users, items)

    def datamodule(self) -> DataModule:
        return TriplesDataModule(self.data, self.batch_size)

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return Needs(cls.feedback)

    @property
    def default_epochs(self) -> int:
        """How long to train with nothing to validate on."""
        return min(self.usual_epochs, self.max_epochs)

    def planned_epochs(self, asked: int | None, validates: bool) -> int | None:
        """None is until validation stops improving."""
        return asked or (None if validates and self.stops_early else self.default_epochs)

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        """Values, in order, for the settings left at null. They may depend on the data and on earlier ones."""
        yield "learning_rate", 0.005

    def initialize(self) -> None:
        """Set the starting point from the data and the seeded generator. Loading a saved model skips this."""

    def vectors(self, time: float | None = None) -> Vectors | None:
        """The model as an inner product, if it is one. That makes top-k far faster."""
        return None

    def score_all(self, users: Tensor) -> Tensor | None:
        """(users,) → (users, items), for a model with no `vectors` and a faster way than pair by pair."""
        return None

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor] | None:
        """As `Ranker.top_k`, likewise."""
        return None

    def nearest_items(self, item: int) -> tuple[Tensor, Tensor] | None:
        """Items and their similarities, best first, for a model that keeps such lists in place of `tastes`."""
        return None

    def pair_terms(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        """What incomplete `vectors` leave out, for each pair."""
        raise NotImplementedError

    def link(self, products: Tensor) -> Tensor:
        """The rising function that turns the inner product into the score."""
        return products

    def user_vectors(self, time: float | None = None) -> tuple[Tensor, Tensor | None]:
        """The users and offsets of `vectors`, for a model whose item side takes time to build."""
        vectors = self.vectors(time)
        assert vectors is not None
        return vectors.users, vectors.offsets

    def embeddings(self, side: str) -> Tensor | None:
        """The "user" or "item" factors that `similar` compares, if the model has any."""
        return None

    def explain(self, user: int, item: int, time: float | None) -> dict[str | int, float]:
        """Parts that add up to the score before the link. A part is a name, or an item of the user's."""
        raise self.cannot("explain a score")

    def fold_in(self, new_users: Self) -> None:
        """Fit the user weights of a model that shares this one's item weights."""
        raise self.cannot("serve new users from their history")

    def warm_start(self, old: Self) -> None:
        """`initialize`, and then take over what a model with fewer users and items has learnt."""
        self.initialize()
        self.take_rows(old.state_dict())

    def take_rows(self, weights: dict[str, Tensor]) -> None:
        ours = self.state_dict()
        for name, tensor in weights.items():
            (ours[name][: len(tensor)] if tensor.dim() else ours[name]).copy_(tensor)

    def blank(self, data: Interactions) -> Self:
        """A model of the same structure for other users, whose weights are yet to be set."""
        return type(self)(data, self.settings)

    def weights_for(self, kept: Tensor | None, users: int) -> dict[str, Tensor]:
        """The state with only the `kept` users, or given None with that many new ones at zero."""
        weights = self.state_dict()
        for name in self.user_tables:
            weights[name] = (
                weights[name].new_zeros(users, *weights[name].shape[1:]) if kept is None else weights[name][kept]
            )
        return weights

    def owners(self, name: str) -> Tensor:
        """The user whom each row of a parameter belongs to, or −1."""
        rows = torch.arange(len(self.get_parameter(name)), device=self.device)
        return rows if name in self.user_tables else rows.fill_(-1)

    def cannot(self, verb: str) -> InputError:
        return InputError(
            f"This model cannot {verb}. Use one that can, such as {'ials' if self.feedback == 'implicit' else 'mf'}."
        )

    @property
    def width(self) -> int:
        """About how many floats a score gathers for each side."""
        return getattr(self.settings, "factors", 0)

    @property
    def batch_size(self) -> int | None:
        return None if self.fused else self.settings.batch_size

    @property
    def example_cost(self) -> float:
        """The time to train on one example, in plain SGD steps. It spaces out validation."""
        return 2 if self.fused else 30

    @classmethod
    def training_bytes(cls, data: Interactions, settings: Any) -> int:
        """What training holds, besides the matrix and a row of factors for each user and item."""
        return 0

    def validation_step(self, evaluator: Evaluator) -> None:
        self.report({f"val/{name}": value for name, value in evaluator.measure(Ranker(self)).items()})

    def place(self, device: torch.device) -> Self:
        """Move the weights and the data, before either is used."""
        data = kernels.moved(self.data, device) if self.data.values.device != device else self.data
        for module in self.modules():
            if hasattr(module, "data"):
                module.data = data  # type: ignore[assignment]
        return self.to(device)
