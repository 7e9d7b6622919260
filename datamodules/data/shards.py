"""One rank's part of the interactions."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions, Shard
from penchant.kernels import Sparse

ROW_COST = 8  # a row takes about as long as this many of its entries


def _bounds(matrix: Sparse, ranks: int) -> list[int]:
    work = matrix.indptr + ROW_COST * torch.arange(len(matrix.indptr), device="cpu")
    return torch.searchsorted(work, torch.arange(ranks + 1, device="cpu") * work[-1] // ranks).tolist()


def _rows_between(matrix: Sparse, start: int, stop: int) -> tuple[Sparse, slice]:
    """The same shape, with every other row empty, and the entries that remain."""
    first, last = matrix.indptr[[start, stop]].tolist()
    return Sparse(matrix.indptr.clamp(first, last) - first, matrix.indices[first:last].clone()), slice(first, last)


def shards(data: Interactions, ranks: int, with_items: bool) -> Iterator[Interactions]:
    """Each rank's users' rows and, `with_items`, its items' columns, in runs of about equal work."""
    users, (columns, column_values) = _bounds(data.seen, ranks), data.by_item() if with_items else (None, None)
    items = _bounds(columns, ranks) if columns else []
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
            triples=None
            if data.triples is None
            else data.triples[:, (start <= data.triples[0]) & (data.triples[0] < stop)],
            metadata=replace(data.metadata, titles=None, columns=None),
            events=None,  # recency and trend are applied to the whole model, after the fit
            unlabeled=data.unlabeled and _rows_between(data.unlabeled, start, stop)[0],
            shard=Shard(users, items, by_item, data.popularity, data.item_counts),
        )
