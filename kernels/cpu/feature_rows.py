"""One thread's view of sparse features and their table.

Rows that nearly every example touches, such as a genre's, would bounce between the cores' caches and cost
more than the second core gains. Each thread steps its own copy of them, and the copies are averaged after.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.simd import Table, address_of, claim, prefetch, table_at
from penchant.kernels.features import Entries
from penchant.kernels.memory import new_table

SLOTS = 1024  # of a direct-mapped cache: row r can only be in slot r % SLOTS
HOT_STEPS = 1000  # a row is copied if each thread steps it this often in a call, so that every copy converges
SAMPLE = 8192
LOCATED = 4  # steps whose addresses are kept; a power of two
NEXT = np.uint64(1)


class FeatureRows(NamedTuple):
    indptr: ndarray
    rows: ndarray
    values: ndarray
    kinds: ndarray
    table: Table
    copied: ndarray  # slot → the row that it holds, or −1
    copies: Table
    addresses: ndarray  # of the parameters of the next few steps' entries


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
    copies = [new_table(SLOTS, table.shape[1]).copy_(table[copied]) for _ in range(threads)]
    shape = LOCATED, _most_entries(arrays[0], examples.numpy()) + 16  # padded, so that threads share no cache line
    return [FeatureRows._make([*arrays, Table(table), copied, Table(own), np.zeros(shape, np.int64)]) for own in copies]


@kernel
def _most_entries(indptr: ndarray, examples: ndarray) -> int:
    most = 0
    for example in examples:
        most = max(most, indptr[example + 1] - indptr[example])
    return most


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
def _span(features: FeatureRows, example: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The example's first entry, and how many it has."""
    first = features.indptr[example]
    return np.uint64(first), np.uint64(features.indptr[example + NEXT] - first)


@inline
def prefetch_entries(features: FeatureRows, far: np.uint64, near: np.uint64) -> None:
    """Prefetch the offsets of example `far`, and the entries of `near`, whose offsets have arrived."""
    prefetch(features.indptr, far)
    first, count = _span(features, near)
    for entry in (first, first + (count >> NEXT), first + count):
        prefetch(features.rows, entry)
        prefetch(features.values, entry)
        prefetch(features.kinds, entry)


@inline
def locate(features: FeatureRows, example: np.uint64, step: int) -> None:
    """Note where this thread finds the parameters of the example of a coming step, and start loading them."""
    (first, count), addresses = _span(features, example), features.addresses[step & LOCATED - 1]
    for n in range(count):
        row = np.uint64(np.uint32(features.rows[first + n]))
        slot = row % np.uint64(SLOTS)
        shared, own = address_of(features.table, row), address_of(features.copies, slot)
        addresses[n] = own if np.uint32(features.copied[slot]) == row else shared
        claim(table_at(features.table, addresses[n]), 0)


@inline
def scalar_sum(scalar: FeatureRows, example: np.uint64, step: int) -> float32:
    (first, count), addresses, total = _span(scalar, example), scalar.addresses[step & LOCATED - 1], float32(0)
    for n in range(count):
        total += scalar.values[first + n] * table_at(scalar.table, addresses[n])[0, 0]
    return total


@inline
def step_scalars(scalar: FeatureRows, example: np.uint64, step: int, push: float32, keep_by_kind: ndarray) -> None:
    (first, count), addresses = _span(scalar, example), scalar.addresses[step & LOCATED - 1]
    for n in range(count):
        row = table_at(scalar.table, addresses[n])
        row[0, 0] = keep_by_kind[scalar.kinds[first + n]] * row[0, 0] + push * scalar.values[first + n]


@inline
def add_latent(latent: FeatureRows, example: np.uint64, step: int, vectors: Table) -> None:
    """Add each feature to its group's vector, which stays in registers while the group is the same."""
    (first, count), addresses, n = _span(latent, example), latent.addresses[step & LOCATED - 1], np.uint64(0)
    while n < count:
        group = latent.kinds[first + n]
        total = vectors[group]
        while n < count and latent.kinds[first + n] == group:
            total += latent.values[first + n] * table_at(latent.table, addresses[n])[0]
            n += NEXT
        vectors[group] = total


@inline
def step_latent(latent: FeatureRows, example: np.uint64, step: int, push: float32, keep: float32, pulls: Table) -> None:
    (first, count), addresses = _span(latent, example), latent.addresses[step & LOCATED - 1]
    for n in range(count):
        row = table_at(latent.table, addresses[n])
        row[0] = keep * row[0] + push * latent.values[first + n] * pulls[latent.kinds[first + n]]
