"""What `itemknn` and `ease` share: a score that sums item-to-item weights over a user's positives."""

from functools import cached_property
from typing import Annotated, Self

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.models.base.model import Model
from penchant.models.base.votes import ItemMatrix, ScoresByVotes, Votes


class ItemItemModel(ScoresByVotes, Model):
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
        return (positives.counts ** (-self.settings.user_damping / 2)).index_select(0, positives.rows)

    def popularity_ratios(self, items: slice = slice(None)) -> Tensor:
        """(i's count / j's count)^`popularity` for the given items i and each of their neighbours j."""
        scales = self.data.popularity.clamp(min=1) ** self.settings.popularity
        return scales[items, None] / scales[self.neighbors[items]]

    def warm_start(self, old: Self) -> None:
        self.initialize()

    def fold_in(self, new_users: Self) -> None:
        """There is nothing to fit, so this only shares a cache."""
        new_users.item_matrix = self.item_matrix

    @cached_property
    def item_matrix(self) -> ItemMatrix:
        return ItemMatrix(self.neighbors, self.similarities)

    @property
    def votes(self) -> Votes:
        return Votes(self.item_matrix, self.data.positives)

    def nearest_items(self, item: int) -> tuple[Tensor, Tensor]:
        [ratios] = self.popularity_ratios(slice(item, item + 1))
        similarities, order = (self.similarities[item] / ratios).sort(descending=True, stable=True)
        return self.neighbors[item][order][similarities > 0], similarities[similarities > 0]
