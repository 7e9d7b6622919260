"""Merged interactions as a sparse users × items matrix: what a model trains on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.confidence import is_positive
from penchant.datamodules.data.items import ItemMetadata
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.features.matrix import FeatureMatrix
from penchant.kernels import Sparse, ranks


class Shard(NamedTuple):
    """How one rank's rows lie among all ranks'."""

    users: list[int]  # rank r owns the users from `users[r]` up to `users[r + 1]`
    items: list[int]  # likewise, for a model that solves for items
    by_item: tuple[Sparse, Tensor] | None  # all users' entries of this rank's items
    popularity: Tensor  # over all ranks
    item_counts: Tensor


@dataclass(frozen=True)
class Interactions:
    seen: Sparse  # each user's items, sorted
    values: Tensor  # float32, one for each entry of `seen`
    times: Tensor | None  # float64 Unix seconds, likewise
    item_count: int
    min_value: float | None = None
    triples: Tensor | None = field(default=None, repr=False)  # given (user, preferred, other) as (3, n), by user
    metadata: ItemMetadata = field(default_factory=ItemMetadata)
    unlabeled: Sparse | None = None  # more of each user's items, with no value
    shard: Shard | None = None  # in a distributed fit, where other ranks' users have no rows here
    user_features: FeatureMatrix | None = None

    @classmethod
    def from_rows(cls, rows: Rows, shape: tuple[int, int], duplicates: str, min_value: float | None) -> Interactions:
        """`rows` must be sorted by pair."""
        pairs = rows.merged(duplicates, min_value)
        indptr = np.searchsorted(pairs.users, np.arange(shape[0] + 1, dtype=np.int32))
        seen = Sparse(torch.from_numpy(indptr), torch.from_numpy(pairs.items))
        times = None if pairs.times is None else torch.from_numpy(pairs.times)
        triples = None if rows.others is None else torch.from_numpy(np.stack([rows.users, rows.items, rows.others]))
        return cls(seen, torch.as_tensor(pairs.values), times, shape[1], min_value, triples)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def user_count(self) -> int:
        return len(self.seen.indptr) - 1

    def rows(self) -> Rows:
        times = None if self.times is None else self.times.numpy()
        return Rows(self.seen.rows.numpy(), self.seen.indices.numpy(), self.values.numpy(), times)

    def of_users(self, users: Tensor) -> Interactions:
        """Just these users, numbered from 0."""
        seen, entries = self.seen.take(users)
        times, unlabeled = (
            None if self.times is None else self.times[entries],
            self.unlabeled and self.unlabeled.take(users)[0],
        )
        theirs = replace(self, seen=seen, values=self.values[entries], times=times, unlabeled=unlabeled, triples=None)
        return replace(theirs, user_features=self.user_features and self.user_features.take(users))

    def features(self, side: str) -> FeatureMatrix | None:
        """Of the "user" or the "item" side."""
        return self.user_features if side == "user" else self.metadata.sparse_features

    def where(self, keep: Tensor) -> Interactions:
        """The same users and items, with only the pairs that the mask keeps."""
        times = None if self.times is None else self.times[keep]
        return replace(self, seen=self.seen.where(keep), values=self.values[keep], times=times, triples=None)

    def has(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each pair is here. The ids may run past this matrix's."""
        rows, columns = (
            torch.from_numpy(ids).to(self.values.device) for ids in (users.clip(max=self.user_count - 1), items)
        )
        return (kernels.find(self.seen, rows, columns) >= 0).cpu().numpy() & (users < self.user_count)

    def is_positive(self, values: Tensor) -> Tensor:
        return is_positive(values, self.min_value)

    @cached_property
    def positives(self) -> Sparse:
        liked = self.is_positive(self.values)
        return self.seen if liked.all() else self.seen.where(liked)

    @cached_property
    def popularity(self) -> Tensor:
        """How many users like each item."""
        return (
            self.shard.popularity if self.shard else self.positives.indices.bincount(minlength=self.item_count).float()
        )

    @cached_property
    def item_counts(self) -> Tensor:
        return self.shard.item_counts if self.shard else self.seen.indices.bincount(minlength=self.item_count)

    def by_item(self, values: Tensor | None = None) -> tuple[Sparse, Tensor]:
        """The transpose: each item's users, and their values or the given ones."""
        if self.shard and self.shard.by_item and values is None:
            return self.shard.by_item
        return kernels.transposed(self.seen, self.item_count, self.values if values is None else values)

    def total(self, value: float) -> float:
        """Over all ranks."""
        return ranks.total(value) if self.shard else value

    def summed(self, tensor: Tensor) -> Tensor:
        """Over all ranks, in place."""
        return ranks.add_up(tensor) if self.shard else tensor

    def once(self, value: Tensor) -> Tensor:
        """For a `total` of something that every rank has whole."""
        return value / ranks.count() if self.shard else value

    def agreed(self, tensor: Tensor) -> Tensor:
        """The same on all ranks, even if their arithmetic differs in its last bits."""
        return ranks.from_first(tensor) if self.shard else tensor

    def exchange(self, side: str, *tables: Tensor) -> None:
        """Fill in the "users" or "items" that other ranks have solved for."""
        if self.shard:
            ranks.exchange(getattr(self.shard, side), *tables)
