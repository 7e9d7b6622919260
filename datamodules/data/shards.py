"""Each rank's shard of the interactions, and the whole again from the shards."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data import spill
from penchant.datamodules.data.columns import spilled
from penchant.datamodules.data.interactions import Events, Interactions, Shard
from penchant.kernels import Sparse, ranks

ROW_COST = 8  # a row takes about as long as this many of its entries


def _bounds(counts: Tensor, count: int) -> list[int]:
    """Where to cut rows with these numbers of entries into `count` runs of about equal work."""
    work = torch.nn.functional.pad((counts + ROW_COST).cumsum(0), (1, 0))
    return torch.searchsorted(work, torch.arange(count + 1, device="cpu") * work[-1] // count).tolist()


def _rows_between(matrix: Sparse, start: int, stop: int) -> tuple[Sparse, slice]:
    """The same shape, with every other row empty, and the entries that remain."""
    first, last = matrix.indptr[[start, stop]].tolist()
    return Sparse(matrix.indptr.clamp(first, last) - first, matrix.indices[first:last].clone()), slice(first, last)


def shards(data: Interactions, count: int, with_items: bool) -> Iterator[Interactions]:
    """Divide the data into `count` shards of about equal work: a range of users, and `with_items` one of items too."""
    users, (columns, column_values) = _bounds(data.seen.counts, count), data.by_item() if with_items else (None, None)
    items = _bounds(columns.counts, count) if columns else []
    for rank, (start, stop) in enumerate(pairwise(users)):
        seen, entries = _rows_between(data.seen, start, stop)
        by_item: tuple[Sparse, Tensor] | None = None
        if columns and column_values is not None:
            own_columns, places = _rows_between(columns, *items[rank : rank + 2])
            by_item = own_columns, column_values[places].clone()
        yield replace(
            data,
            seen=seen,
            values=data.values[entries].clone(),
            times=None if data.times is None else data.times[entries].clone(),
            contexts=None if data.contexts is None else data.contexts[entries].clone(),
            triples=None
            if data.triples is None
            else data.triples[:, (start <= data.triples[0]) & (data.triples[0] < stop)],
            metadata=replace(data.metadata, titles=None, columns=None),
            events=None,  # recency and trend are applied to the whole model, after the fit
            unlabeled=data.unlabeled and _rows_between(data.unlabeled, start, stop)[0],
            shard=Shard(users, items, by_item, data.popularity, data.item_counts),
        )


def as_shard(data: Interactions, with_items: bool) -> Interactions:
    """Make the rows that this rank has read into a shard, as `shards` would. Every rank must call it."""
    assert data.totals is not None
    items, by_item = [], None
    if with_items:
        items = _bounds(data.item_counts, ranks.count())
        by_item = _own_columns(data, items)
    return replace(data, events=None, shard=Shard(data.totals.users, items, by_item, data.popularity, data.item_counts))


def _own_columns(data: Interactions, items: list[int]) -> tuple[Sparse, Tensor]:
    """All users' entries of this rank's items."""
    columns, values = data.by_item()
    bounds = columns.indptr[items].tolist()
    spill.release()
    keys = ranks.swapped(columns.rows, bounds)
    values = kernels.group_by(keys, data.item_count, ranks.swapped(values, bounds))[1][0]
    indptr, [users] = kernels.group_by(keys, data.item_count, ranks.swapped(columns.indices, bounds))
    return Sparse(indptr, users), values


def gathered(data: Interactions) -> Interactions:
    """On the first rank, all ranks' rows, spilled to files. Every rank must call it, and the others get no rows."""
    counts = ranks.add_up(data.seen.counts)
    seen = Sparse.from_counts(counts, _from_all_ranks(data.seen.indices))
    times, events = None if data.times is None else _from_all_ranks(data.times), None
    if ranks.total(data.events is not None):
        ours = data.timed_events
        earlier = sum(ranks.pooled(len(ours.times))[: ranks.rank()])
        indptr = _from_all_ranks(ours.indptr[1 if ranks.rank() else 0 :] + earlier)
        events = Events(indptr, _from_all_ranks(ours.times), _from_all_ranks(ours.values))
    return replace(data, seen=seen, values=_from_all_ranks(data.values), times=times, events=events, totals=None)


def _from_all_ranks(column: Tensor) -> Tensor:
    whole = spilled(chain([column[:0]], ranks.streamed(column.contiguous())))
    spill.release()
    return whole
