"""One thread's view of sparse features and their table.

Rows that nearly every example touches, such as a genre's, would bounce between the cores' caches and cost
more than the second core gains. Each thread steps its own copy of them, and the copies are averaged after.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import inline
from penchant.kernels.cpu.simd import Table, claim, prefetch, width
from penchant.kernels.features import Entries
from penchant.kernels.memory import new_table

SLOTS = 1024  # of a direct-mapped cache: row r can only be in slot r % SLOTS
HOT_STEPS = 1000  # a row is copied if each thread steps it this often in a call, so that every copy converges
SAMPLE = 8192


class FeatureRows(NamedTuple):
    indptr: ndarray
    rows: ndarray
    values: ndarray
    kinds: ndarray
    table: Table
    copied: ndarray  # slot → the row that it holds, or −1
    copies: Table


def thread_views(entries: Entries | None, table: Tensor, examples: Tensor, threads: int) -> list[FeatureRows | None]:
    if entries is None:
        return [None] * threads
    copied = np.full(SLOTS, -1, np.int32)
    if threads > 1:
        stride = len(examples) // SAMPLE + 1
        rows, counts = np.unique(entries.rows.take(examples[::stride])[0].indices.numpy(), return_counts=True)
        hot = rows[counts.argsort(stable=True)][np.sort(counts) * stride >= HOT_STEPS * threads]
        copied[hot % SLOTS] = hot  # the hottest comes last, and wins its slot
    arrays = [part.numpy() for part in (*entries.rows, entries.values, entries.kinds)]
    return [
        FeatureRows._make([*arrays, Table(table), copied, Table(new_table(SLOTS, table.shape[1]).copy_(table[copied]))])
        for _ in range(threads)
    ]


def merge_copies(views: list[FeatureRows | None]) -> None:
    """Add to each copied row the mean of the changes that the threads made to their copies."""
    if views[0] is None or len(views) == 1:
        return
    table, copied = views[0].table.tensor, torch.from_numpy(views[0].copied)
    used = copied >= 0
    rows = copied[used]
    changes = torch.stack([view.copies.tensor[used] for view in views if view]) - table[rows]
    table[rows] += changes.sum(0) / changes.any(2, keepdim=True).sum(0).clamp(min=1)


@inline
def entries_of(features: FeatureRows, example: np.uint64) -> range:
    return range(np.uint64(features.indptr[example]), np.uint64(features.indptr[example + np.uint64(1)]))


@inline
def row_of(features: FeatureRows, entry: np.uint64) -> tuple[Table, np.int64]:
    """The table and row where this thread finds an entry's parameter."""
    row = np.int64(features.rows[entry])
    slot = row & (SLOTS - 1)
    return (features.copies, np.int64(slot)) if features.copied[np.uint64(slot)] == row else (features.table, row)


@inline
def prefetch_features(features: FeatureRows, far: np.uint64, near: np.uint64, next_up: np.uint64) -> None:
    """Prefetch the offsets of example `far`, the entries of `near` and the rows of `next_up`: each needs the last."""
    prefetch(features.indptr, far)
    for entry in (features.indptr[near], features.indptr[near + np.uint64(1)]):
        prefetch(features.rows, entry)
        prefetch(features.values, entry)
        prefetch(features.kinds, entry)
    if width(features.table) > 1:  # scalars are loaded side by side anyway
        for entry in entries_of(features, next_up):
            table, row = row_of(features, entry)
            claim(table, row)
