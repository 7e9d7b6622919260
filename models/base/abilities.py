"""What a model may offer beyond `score`. A model has an ability if it has the method; there is nothing to inherit."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from torch import Tensor

from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.models.base.votes import ItemMatrix
from penchant.models.terms.base import Reach

type Side = Literal["user", "item"]
type Parts = dict[str | int, float]  # the parts of a score, keyed by a name or by an item of the user's history


class Vectors(NamedTuple):
    """A model as an inner product: its score is `link(offsets[u] + users[u]·items[i] + pair_terms(u, i, time))`."""

    users: Tensor
    items: Tensor
    offsets: Tensor | None = None
    link: Callable[[Tensor], Tensor] | None = None  # a rising function
    pair_terms: Callable[[Tensor, Tensor, Tensor | None], Tensor] | None = None

    @property
    def complete(self) -> bool:
        """Whether the inner product alone gives the ranking."""
        return self.pair_terms is None


@runtime_checkable
class InnerProduct(Protocol):
    def vectors(self, time: float | None = None) -> Vectors:
        """The model as an inner product. That makes top-k far faster, and allows `export`."""


@runtime_checkable
class UserVectors(Protocol):
    def user_vectors(self, time: float | None = None) -> tuple[Tensor, Tensor | None]:
        """The users and offsets of `vectors` alone, for a model whose item vectors take time to build."""


@runtime_checkable
class SparsePairTerms(Protocol):
    def pair_reach(self) -> Reach | None:
        """Where the `pair_terms` of `vectors` can change a ranking, if that is known. Top-k then skips the rest."""


@runtime_checkable
class TimedScore(Protocol):
    def score_at(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        """`score` at the given Unix times."""


@runtime_checkable
class Contextual(Protocol):
    def in_context(self, contexts: Tensor | None) -> Any:
        """The same model, sharing its weights, for one row of hashed context or for a row for each pair to score."""


@runtime_checkable
class DenseScores(Protocol):
    def score_all(self, users: Tensor) -> Tensor | None:
        """Every item's score, as (users, items), if there is a faster way than pair by pair."""


@runtime_checkable
class TopK(Protocol):
    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor] | None:
        """As `Ranker.top_k`, if there is a faster way than scoring every item."""


@runtime_checkable
class ItemItem(Protocol):
    @property
    def item_matrix(self) -> ItemMatrix:
        """B, for a model whose score is Σ B_ji over the items j among the user's positives."""


@runtime_checkable
class Embeddings(Protocol):
    def embeddings(self, side: Side) -> Tensor | None:
        """The user or item factors whose cosines `similar` compares."""


@runtime_checkable
class ItemNeighbors(Protocol):
    def nearest_items(self, item: int) -> tuple[Tensor, Tensor]:
        """Items and their similarities, best first, for a model that keeps such lists and has no embeddings."""


@runtime_checkable
class Explains(Protocol):
    def explain(self, user: int, item: int, time: float | None) -> Parts:
        """Parts that add up to the score, before any link."""


@runtime_checkable
class FoldIn(Protocol):
    def fold_in(self, new_users: Any) -> None:
        """Fit the user weights of `new_users`, a model that shares this one's item weights, to its rows.

        That allows `history=`, `update` and `data.split=users`.
        """


@runtime_checkable
class Describes(Protocol):
    def described(self, side: Side) -> Tensor | None:
        """A mask of the users or items that have features, and so are scored even if they have no rows."""


def described_by(model: object, side: Side) -> Tensor | None:
    """A mask of the users or items that the model can score from features, or None if it uses none."""
    return model.described(side) if isinstance(model, Describes) else None


def embeddings_of(model: object, side: Side) -> Tensor | None:
    """The model's user or item embeddings, or None if it has none."""
    return model.embeddings(side) if isinstance(model, Embeddings) else None


def cannot(feedback: str, verb: str) -> InputError:
    """The error for an ability that a model lacks."""
    example = "ials" if feedback == "implicit" else "mf"
    return InputError(f"This model cannot {verb}. Use one that can, such as {example}.")
