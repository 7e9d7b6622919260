"""What `itemknn` and `ease` share: a score that sums item-to-item weights over a user's positives."""

from functools import cached_property
from typing import Annotated, Self

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.interactions import Interactions
from penchant.kernels import Sparse
from penchant.models.base.abilities import Parts
from penchant.models.base.model import Model

ENTRIES_AT_ONCE = 2**22


class ItemItemModel(Model):
    """score(u, i) = Σ B_ji over the items j that are among u's positives. Users have no weights of their own.

    A subclass's `initialize` keeps k entries of each column i of B: the j in `neighbors`, and B_ji in `similarities`.
    """

    class Settings(Model.Settings):
        neighbors: PositiveInt
        user_damping: Annotated[float, Field(ge=0, le=2)]
        popularity: Annotated[float, Field(ge=-1, le=1)]

    settings: Settings
    max_epochs = 0
    neighbors: Tensor  # (items, k), padded with −1
    similarities: Tensor  # (items, k), padded with 0

    def build(self) -> None:
        self.register_buffer("neighbors", torch.empty(0, dtype=torch.int32))
        self.register_buffer("similarities", torch.empty(0))

    @property
    def neighbor_count(self) -> int:
        return min(self.settings.neighbors, self.data.item_count)

    def training_bytes(self, data: Interactions) -> int:
        return 24 * data.item_count * min(self.settings.neighbors, data.item_count)

    def damped_positives(self) -> Tensor:
        """A value for each positive, such that a user with n of them weighs n^−`user_damping` in XᵀX."""
        positives = self.data.positives
        return (positives.counts ** (-self.settings.user_damping / 2))[positives.rows]

    def popularity_ratios(self, items: slice = slice(None)) -> Tensor:
        """(i's count / j's count)^`popularity` for the given items i and each of their neighbours j."""
        scales = self.data.popularity.clamp(min=1) ** self.settings.popularity
        return scales[items, None] / scales[self.neighbors[items]]

    def warm_start(self, old: Self) -> None:
        self.initialize()

    def fold_in(self, new_users: Self) -> None:
        """There is nothing to fit, so this only shares a cache."""
        new_users.votes = self.votes

    @cached_property
    def votes(self) -> tuple[Sparse, Tensor]:
        """B by row: for each item, the items that have it as a neighbour, and its weights, which may be negative."""
        filled = self.neighbors >= 0
        rows = Sparse.from_counts(filled.sum(1), self.neighbors[filled])
        rows.check(self.data.item_count, self.data.item_count)
        return kernels.transposed(rows, self.data.item_count, self.similarities[filled])

    def shares(self, users: Tensor, items: Tensor) -> Tensor:
        """What each neighbour adds to each pair's score: (n,), (n,) → (n, k)."""
        return self.similarities[items] * (kernels.find(self.data.positives, users, self.neighbors[items]) >= 0)

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        at_once = ENTRIES_AT_ONCE // self.neighbors.shape[1]
        parts = zip(users.split(at_once), items.split(at_once), strict=True)
        return torch.cat([self.shares(*pairs).sum(1) for pairs in parts])

    def score_all(self, users: Tensor) -> Tensor:
        votes_cast = int(self.data.positives.offsets(users)[-1]) * self.neighbors.shape[1]
        histories = (self.data.positives.take(part)[0] for part in users.chunk(votes_cast // ENTRIES_AT_ONCE + 1))
        return torch.cat([history.times_sparse(*self.votes, self.data.item_count) for history in histories])

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
        return kernels.sparse_top_k(self.data.positives, *self.votes, k, seen, users, allowed)

    def nearest_items(self, item: int) -> tuple[Tensor, Tensor]:
        [ratios] = self.popularity_ratios(slice(item, item + 1))
        similarities, order = (self.similarities[item] / ratios).sort(descending=True, stable=True)
        return self.neighbors[item][order][similarities > 0], similarities[similarities > 0]

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        [shares] = self.shares(*torch.tensor([[user], [item]], device=self.device))
        return dict(zip(self.neighbors[item][shares != 0].tolist(), shares[shares != 0].tolist(), strict=True))
