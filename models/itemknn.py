"""Item-based nearest neighbours (Deshpande and Karypis 2004)."""

from functools import cached_property
from typing import Annotated, Self

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.interactions import Interactions
from penchant.kernels import Sparse
from penchant.models.base.abilities import Parts
from penchant.models.base.model import Model


class ItemKNN(Model, name="itemknn"):
    """score(u, i) = Σ s_ij over those of i's k most similar items j that are among u's positives.

    s_ij is the cosine of two items' columns, in which a user with n positives weighs n^−`user_damping`. It is shrunk
    for few shared users, and multiplied by (i's count / j's count)^`popularity`.
    """

    class Settings(Model.Settings):
        neighbors: Annotated[int, Field(ge=1, le=1000)]
        shrinkage: NonNegativeFloat
        user_damping: Annotated[float, Field(ge=0, le=2)]
        popularity: Annotated[float, Field(ge=-1, le=1)]

    settings: Settings
    max_epochs = 0
    neighbors: Tensor  # (items, k), padded with −1
    similarities: Tensor

    def build(self) -> None:
        self.register_buffer("neighbors", torch.empty(0, dtype=torch.int32))
        self.register_buffer("similarities", torch.empty(0))

    def training_bytes(self, data: Interactions) -> int:
        return 16 * data.item_count * self.settings.neighbors

    def initialize(self) -> None:
        settings, positives, counts = self.settings, self.data.positives, self.data.popularity.clamp(min=1)
        weights = (positives.counts ** (-settings.user_damping / 2))[positives.rows]
        by_item = kernels.transposed(positives, self.data.item_count, weights)
        self.neighbors, cosines = kernels.item_neighbors(
            positives, weights, *by_item, settings.neighbors, settings.shrinkage, False
        )
        self.similarities = cosines * (counts[:, None] / counts[self.neighbors]) ** settings.popularity

    def warm_start(self, old: Self) -> None:
        self.initialize()

    def fold_in(self, new_users: Self) -> None:
        """Users have no weights of their own, so this only shares a cache."""
        new_users.votes = self.votes

    def shares(self, users: Tensor, items: Tensor) -> Tensor:
        """(n,), (n,) → (n, k)"""
        return self.similarities[items] * (kernels.find(self.data.positives, users, self.neighbors[items]) >= 0)

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.shares(users, items).sum(1)

    @cached_property
    def votes(self) -> tuple[Sparse, Tensor]:
        """For each item, the items that have it as a neighbour, and its similarity to them."""
        filled = self.neighbors >= 0
        rows = Sparse.from_counts(filled.sum(1), self.neighbors[filled])
        rows.check(self.data.item_count, self.data.item_count)
        return kernels.transposed(rows, self.data.item_count, self.similarities[filled])

    def score_all(self, users: Tensor) -> Tensor:
        return self.data.positives.take(users)[0].times_sparse(*self.votes, self.data.item_count)

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
        return kernels.sparse_top_k(self.data.positives, *self.votes, k, seen, users, allowed)

    def nearest_items(self, item: int) -> tuple[Tensor, Tensor]:
        counts, others = self.data.popularity.clamp(min=1), self.neighbors[item][self.neighbors[item] >= 0]
        return others, self.similarities[item, : len(others)] * (
            counts[others] / counts[item]
        ) ** self.settings.popularity

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        [shares] = self.shares(*torch.tensor([[user], [item]], device=self.device))
        return dict(zip(self.neighbors[item][shares > 0].tolist(), shares[shares > 0].tolist(), strict=True))
