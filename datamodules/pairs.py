"""Whole rows of the matrix, for models whose loss covers every pair."""

from dataclasses import dataclass
from math import ceil

from torch import Tensor

from penchant.datamodules.base import DataModule
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.loader import Loader


@dataclass(frozen=True)
class Pairs:
    """Every pair of some users."""

    data: Interactions
    users: Tensor

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, positions: Tensor) -> Pairs:
        return Pairs(self.data, self.users[positions])

    def observed(self) -> tuple[Tensor, Tensor, Tensor]:
        """The users, items and values of the recorded pairs."""
        rows, entries = self.data.seen.take(self.users)
        return self.users[rows.rows], rows.indices, self.data.values[entries]


class PairsLoader(Loader[Pairs]):
    """A kernel gets the whole matrix as one batch; a minibatch holds about `batch_size` recorded pairs."""

    def __init__(self, data: Interactions, batch_size: int | None = None) -> None:
        super().__init__(data, data.seen.counts, batch_size, slice_size=len(data))
        if batch_size:
            self.batches_per_slice = min(ceil(len(data) / batch_size), int(data.seen.counts.count_nonzero()))

    def slice(self, users: Tensor, seed: int) -> Pairs:
        return Pairs(self.data, users)


class PairsDataModule(DataModule):
    """Batches of `Pairs`, for ials, als, content, softmax and bayes."""

    loader = PairsLoader
