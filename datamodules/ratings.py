"""Recorded values with their times, for rating and label models."""

from dataclasses import dataclass

import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.base import DataModule
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.loader import SLICE_SIZE, Loader
from penchant.kernels import Sparse


@dataclass(frozen=True)
class Ratings:
    data: Interactions
    users: Tensor
    items: Tensor
    entries: Tensor  # where each is in `data`
    seed: int = 0

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, positions: Tensor) -> Ratings:
        return Ratings(self.data, self.users[positions], self.items[positions], self.entries[positions], self.seed)

    @property
    def values(self) -> Tensor:
        return self.data.values[self.entries]

    @property
    def times(self) -> Tensor | None:
        return None if self.data.times is None else self.data.times[self.entries]

    @property
    def contexts(self) -> Tensor | None:
        return None if self.data.contexts is None else self.data.contexts[self.entries]


class RatingsLoader(Loader[Ratings]):
    """Each user's ratings in a random order. Those that share a number in `runs` stay together."""

    def __init__(
        self,
        data: Interactions,
        batch_size: int | None = None,
        runs: Tensor | None = None,
        slice_size: int = SLICE_SIZE,
    ) -> None:
        super().__init__(data, data.seen.counts, batch_size, slice_size)
        self.runs = None
        if runs is not None:
            entries = torch.arange(len(data), dtype=torch.int32, device=runs.device)
            indptr, [entries] = kernels.group_by(runs, int(runs.max()) + 1, entries)
            self.users, self.runs = data.seen.rows, Sparse(indptr, entries)
            owners = self.users[entries[indptr[:-1]]]
            indptr, [numbers] = kernels.group_by(
                owners, data.user_count, torch.arange(len(owners), dtype=torch.int32, device=owners.device)
            )
            self.runs_by_user = Sparse(indptr, numbers)

    def slice(self, users: Tensor, seed: int) -> Ratings:
        if self.runs is None:
            return Ratings(self.data, *kernels.shuffle_rows(self.data.seen, users, seed), seed)
        _, runs, _ = kernels.shuffle_rows(self.runs_by_user, users, seed)
        _, entries, _ = kernels.shuffle_rows(self.runs, runs, seed + 1)
        owners, items = self.users.index_select(0, entries), self.data.seen.indices.index_select(0, entries)
        return Ratings(self.data, owners, items, entries, seed)


class RatingsDataModule(DataModule):
    """Batches of `Ratings`, for cf, logistic and the SVDFeature family."""

    loader = RatingsLoader
