"""Merged interactions as a sparse users × items matrix: what a model trains on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data import columns, spill
from penchant.datamodules.data.confidence import is_positive
from penchant.datamodules.data.items import ItemMetadata
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.features.matrix import FeatureMatrix
from penchant.kernels import Sparse, ranks


class Shard(NamedTuple):
    """Which users and items each rank owns in a distributed fit."""

    users: list[int]  # rank r owns the users from `users[r]` up to `users[r + 1]`
    items: list[int]  # likewise, for a model that solves for items
    by_item: tuple[Sparse, Tensor] | None  # all users' entries of this rank's items
    popularity: Tensor  # over all ranks
    item_counts: Tensor


class Totals(NamedTuple):
    """Statistics of all ranks' rows, for when each rank has read only its own users'."""

    part: int  # the last of `TRAIN`, `VAL` and `TEST` that the rows include
    users: list[int]  # as in `Shard`
    popularity: Tensor
    item_counts: Tensor
    values: Tensor  # a sample, with the lowest and the highest


class Events(NamedTuple):
    """The rows before a pair's repeats were merged. Pair n has those from `indptr[n]` up to `indptr[n + 1]`."""

    indptr: Tensor
    times: Tensor
    values: Tensor

    @property
    def by_pair(self) -> Sparse:
        return Sparse(self.indptr, self.times)

    def of_pairs(self, entries: Tensor) -> Events:
        (indptr, times), places = self.by_pair.take(entries)
        return Events(indptr, times, self.values[places])


@dataclass(frozen=True)
class Interactions:
    seen: Sparse  # each user's items, sorted
    values: Tensor  # float32, one for each entry of `seen`
    times: Tensor | None  # float64, likewise: each pair's latest
    item_count: int
    min_value: float | None = None
    triples: Tensor | None = field(default=None, repr=False)  # given (user, preferred, other) as (3, n), by user
    metadata: ItemMetadata = field(default_factory=ItemMetadata)
    unlabeled: Sparse | None = None  # more of each user's items, with no value
    shard: Shard | None = None  # in a distributed fit, where other ranks' users have no rows here
    user_features: FeatureMatrix | None = None
    events: Events | None = None  # if there are times, and some pair repeats
    calendar: bool = True  # whether times are Unix seconds, or else positions in each user's sequence
    repeats: bool = False  # whether an item that the user already has can be recommended
    contexts: Tensor | None = None  # (entries, columns), as in `Rows`: each pair's latest
    totals: Totals | None = None  # if other ranks hold the other users' rows

    @classmethod
    def from_rows(cls, rows: Rows, shape: tuple[int, int], duplicates: str, min_value: float | None) -> Interactions:
        """Build the matrix from rows sorted by pair, merging a pair's repeats by the rule `duplicates`."""
        pairs = rows.merged(duplicates, min_value)
        indptr = np.searchsorted(pairs.users, np.arange(shape[0] + 1, dtype=np.int32))
        seen = Sparse(torch.from_numpy(indptr), torch.from_numpy(pairs.items))
        times = None if pairs.times is None else torch.from_numpy(pairs.times)
        triples = None if rows.others is None else torch.from_numpy(np.stack([rows.users, rows.items, rows.others]))
        events = None
        if rows.times is not None and len(pairs) < len(rows):
            amounts = np.ones(len(rows), np.float32) if rows.values is None else rows.values
            bounds = np.append(np.flatnonzero(rows.opens_pair()), len(rows))
            events = Events(*map(torch.from_numpy, (bounds, rows.times, amounts)))
        values = torch.as_tensor(pairs.values)
        contexts = None if pairs.contexts is None else torch.from_numpy(pairs.contexts)
        return cls(seen, values, times, shape[1], min_value, triples, events=events, contexts=contexts)

    def read_as(self, settings: DataSettings) -> Interactions:
        """A copy with `calendar` and `repeats` taken from the `data.*` settings."""
        return replace(self, calendar=settings.calendar, repeats=bool(settings.repeats))

    def with_context_of(self, other: Interactions) -> Interactions:
        """These rows with the item and user tables, unlabeled pairs, `calendar` and `repeats` of `other`."""
        return replace(
            self,
            metadata=other.metadata,
            unlabeled=other.unlabeled,
            user_features=other.user_features,
            calendar=other.calendar,
            repeats=other.repeats,
        )

    def __len__(self) -> int:
        return len(self.values)

    @property
    def user_count(self) -> int:
        return len(self.seen.indptr) - 1

    @property
    def total_pairs(self) -> int:
        """The number of pairs, including those that other ranks have read."""
        return int(self.totals.item_counts.sum()) if self.totals else len(self)

    @property
    def typical_values(self) -> Tensor:
        """The values or, if other ranks have read some of the rows, a sample that is the same on all."""
        return self.totals.values if self.totals else self.values

    def rows(self) -> Rows:
        times, contexts = (None if each is None else each.numpy() for each in (self.times, self.contexts))
        return Rows(self.seen.rows.numpy(), self.seen.indices.numpy(), self.values.numpy(), times, contexts=contexts)

    @cached_property
    def timed_events(self) -> Events:
        """`events`, or each pair as one if none repeats. There must be times."""
        assert self.times is not None
        return self.events or Events(torch.arange(len(self) + 1, device=self.values.device), self.times, self.values)

    def event_rows(self) -> Rows:
        """As `rows`, with the repeats of a pair apart if their times are known."""
        if self.events is None:
            return self.rows()
        pairs = self.rows()[self.events.by_pair.rows.numpy()]
        return replace(pairs, values=self.events.values.numpy(), times=self.events.times.numpy())

    def of_users(self, users: Tensor) -> Interactions:
        """Just these users, numbered from 0."""
        seen, entries = self.seen.take(users)
        theirs = replace(self._with_entries(seen, entries), unlabeled=self.unlabeled and self.unlabeled.take(users)[0])
        return replace(theirs, user_features=self.user_features and self.user_features.take(users))

    def spilled(self) -> Interactions:
        """The same rows, in temporary files."""

        def in_a_file(column: Tensor) -> Tensor:
            return column if columns.is_spilled(column) else columns.spilled([column])

        return replace(
            self,
            seen=self.seen._replace(indices=in_a_file(self.seen.indices)),
            values=in_a_file(self.values),
            times=None if self.times is None else in_a_file(self.times),
            events=self.events and Events(*map(in_a_file, self.events)),
        )

    def in_blocks(self) -> Iterator[Interactions]:
        """Spilled rows as runs of users, each numbered from 0 and released after use. Other rows are one block."""
        if not columns.is_spilled(self.values):
            yield self
            return
        cuts = torch.searchsorted(self.seen.indptr, torch.arange(0, len(self), spill.PIECE, device="cpu"))
        for start, stop in pairwise(sorted({*cuts.tolist(), self.user_count})):
            seen, pairs = _between(self.seen, start, stop)
            times, events = None if self.times is None else self.times[pairs], None
            if self.events:
                by_pair, places = _between(self.events.by_pair, pairs.start, pairs.stop)
                events = Events(*by_pair, self.events.values[places])
            block = Interactions(seen, self.values[pairs], times, self.item_count, self.min_value, events=events)
            yield replace(block, calendar=self.calendar)
            spill.release()

    def features(self, side: str) -> FeatureMatrix | None:
        """The sparse features of the "user" or the "item" side, if there are any."""
        return self.user_features if side == "user" else self.metadata.sparse_features

    def where(self, keep: Tensor) -> Interactions:
        """The same users and items, with only the pairs that the mask keeps."""
        return self._with_entries(self.seen.where(keep), keep.nonzero().squeeze(1))

    def _with_entries(self, seen: Sparse, entries: Tensor) -> Interactions:
        times, contexts = (None if each is None else each[entries] for each in (self.times, self.contexts))
        values, events = self.values[entries], self.events and self.events.of_pairs(entries)
        return replace(self, seen=seen, values=values, times=times, contexts=contexts, events=events, triples=None)

    def has(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each pair is here. The ids may run past this matrix's."""
        pairs = (torch.from_numpy(ids).to(self.values.device) for ids in (users.clip(max=self.user_count - 1), items))
        return (kernels.find(self.seen, *pairs) >= 0).cpu().numpy() & (users < self.user_count)

    def is_positive(self, values: Tensor) -> Tensor:
        return is_positive(values, self.min_value)

    @cached_property
    def positives(self) -> Sparse:
        if all(self.is_positive(piece).all() for piece in columns.pieces(self.values)):
            return self.seen
        counts = []

        def items_of(block: Interactions) -> Tensor:
            theirs = block.seen.where(block.is_positive(block.values))
            counts.append(theirs.counts)
            return theirs.indices

        items = columns.joined(map(items_of, self.in_blocks()), self.values)
        return Sparse.from_counts(torch.cat(counts), items)

    @cached_property
    def popularity(self) -> Tensor:
        """How many users have each item among their positives."""
        whole = self.shard or self.totals
        return whole.popularity if whole else self._counted(self.positives.indices).float()

    @cached_property
    def item_counts(self) -> Tensor:
        whole = self.shard or self.totals
        return whole.item_counts if whole else self._counted(self.seen.indices)

    def _counted(self, items: Tensor) -> Tensor:
        return reduce(Tensor.add_, (piece.bincount(minlength=self.item_count) for piece in columns.pieces(items)))

    def by_item(self, values: Tensor | None = None) -> tuple[Sparse, Tensor]:
        """The transpose: each item's users, and their values or the given ones."""
        if self.shard and self.shard.by_item and values is None:
            return self.shard.by_item
        return kernels.transposed(self.seen, self.item_count, self.values if values is None else values)

    def total(self, value: float) -> float:
        """The sum of a number over all ranks."""
        return ranks.total(value) if self.shard else value

    def summed(self, tensor: Tensor) -> Tensor:
        """Sum a tensor over all ranks, in place."""
        return ranks.add_up(tensor) if self.shard else tensor

    def once(self, value: Tensor) -> Tensor:
        """Prepare a value that every rank has in full, so that `total` counts it only once."""
        return value / ranks.count() if self.shard else value

    def agreed(self, tensor: Tensor) -> Tensor:
        """Make a tensor identical on all ranks, whose arithmetic may differ in its last bits."""
        return ranks.from_first(tensor) if self.shard else tensor

    def exchange(self, side: str, *tables: Tensor) -> None:
        """Fill in the "users" or "items" that other ranks have solved for."""
        if self.shard:
            ranks.exchange(getattr(self.shard, side), *tables)


def _between(matrix: Sparse, start: int, stop: int) -> tuple[Sparse, slice]:
    """Those rows alone, as a view, and where their entries are."""
    indptr = matrix.indptr[start : stop + 1]
    entries = slice(int(indptr[0]), int(indptr[-1]))
    return Sparse(indptr - entries.start, matrix.indices[entries]), entries
