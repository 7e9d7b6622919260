"""Exact top-k by inner product. Norms and quantized scores rule most items out, and the rest are scored in full."""

from typing import NamedTuple

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu import quantized
from penchant.kernels.cpu.heap import best_first, empty_heaps, offer, score_of
from penchant.kernels.cpu.jit import in_any_order, inline, kernel
from penchant.kernels.cpu.quantized import STRETCH, TILE
from penchant.kernels.cpu.simd import LANES, Table
from penchant.kernels.cpu.threads import in_parallel
from penchant.kernels.memory import new_table
from penchant.kernels.sparse import Sparse

BLOCK = 384  # queries that share each stretch of the catalogue while it is in cache
MASKED = 128 * STRETCH  # items of largest norm, which include most seen items: a bit mask replaces the binary search
PART_FLOATS = 2**26
SLACK = np.float32(1.001)  # covers float32 rounding in the norms and scores


class Catalogue(NamedTuple):
    """Item vectors in order of falling norm, cut into parts of `part` items.

    Few searches get past the first part, so only its quantized vectors and norms (`panels`) are kept.
    """

    vectors: Tensor
    norms: ndarray
    order: ndarray
    positions: ndarray  # of each item in `order`
    part: int
    panels: tuple[Tensor, Tensor]


class Queries(NamedTuple):
    vectors: ndarray
    norms: ndarray
    seen_indptr: ndarray
    seen: ndarray
    rows: ndarray
    heaps: ndarray
    thresholds: ndarray  # each query's k-th best score so far


class Block(NamedTuple):
    """One thread's queries. Those that are not done come first."""

    queries: ndarray
    columns: ndarray  # each query's column in `seen`
    words: ndarray  # each query's quantized vector
    needs: ndarray  # the lowest quantized score that could enter each query's list
    seen: ndarray  # (stretches, queries): a bit for each seen item
    masks: ndarray  # for a tile of queries: a bit for each item of a stretch that is worth a full score

    @classmethod
    def of(cls, queries: ndarray, words: int, mbatch: int) -> Block:
        rows, seen = len(queries) + TILE, np.zeros((mbatch // STRETCH, len(queries)), np.uint64)
        quantized_parts = np.zeros((rows, words), np.float32), np.zeros(rows, np.float32)
        return cls(queries, np.arange(len(queries)), *quantized_parts, seen, np.zeros(TILE, np.uint64))


def catalogue(vectors: Tensor) -> Catalogue:
    """Lay out item vectors for `top_k`. Worth keeping between calls."""
    source = (vectors := vectors.contiguous()).numpy()
    order, positions = np.argsort(-(norms := _norms(source))).astype(np.int32), np.empty(len(source), np.int32)
    positions[order], part = np.arange(len(order)), (PART_FLOATS // (source.shape[1] * STRETCH) + 1) * STRETCH
    return Catalogue(vectors, norms, order, positions, part, _panels(source, norms, order[:part]))


def _norms(vectors: ndarray) -> ndarray:
    """Summed in float64, where the squares of tiny factors do not vanish."""
    return np.sqrt(np.einsum("nf,nf->n", vectors, vectors, dtype=np.float64)).astype(np.float32)


def _panels(vectors: ndarray, norms: ndarray, items: ndarray) -> tuple[Tensor, Tensor]:
    """Those items' quantized vectors and norms, padded to whole stretches."""
    count, words = -(-len(items) // STRETCH) * STRETCH // LANES, -(-vectors.shape[1] // 2)
    panels, panel_norms = new_table(count * words, LANES), new_table(count, LANES)
    quantized.pack(vectors, norms, items, panels.numpy().reshape(count, words, LANES))
    panel_norms.numpy().ravel()[: len(items)] = norms[items]
    return panels, panel_norms


def top_k(
    queries: Tensor, items: Catalogue, k: int, seen: Sparse, rows: Tensor, allowed: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The `k` best items and their scores for each query, best first, and the lower id first in a tie.

    Query `n` never gets the items in row `rows[n]` of `seen` (sorted; −1 for no row), or those that the
    `allowed` mask leaves out. Short lists are padded with item −1.
    """
    vectors, source, threads = queries.contiguous().numpy(), items.vectors.numpy(), torch.get_num_threads()
    filters = seen.indptr.numpy(), seen.indices.numpy(), rows.numpy().astype(np.int64)
    thresholds, mask = np.full(len(vectors), np.finfo(np.float32).min), None if allowed is None else allowed.numpy()
    batch = Queries(vectors, _norms(vectors), *filters, empty_heaps(len(vectors), k), thresholds)

    def search(active: ndarray, start: int) -> None:
        part, words = items.order[start : start + items.part], -(-source.shape[1] // 2)
        tables = map(Table, _panels(source, items.norms, part) if start else items.panels)
        shared, mbatch = (batch, source, part, *tables, items.positions, mask), 0 if start else min(MASKED, len(part))
        count = threads * (1 + len(active) // (BLOCK * threads))  # so that no thread is left with a last block alone
        size = TILE * (1 + len(active) // (TILE * count))
        blocks = (active[first : first + size] for first in range(0, len(active), size))
        in_parallel(lambda block: _search(*shared, Block.of(block, words, mbatch)), blocks)

    for start in range(0, len(items.order), items.part):
        if len(active := np.flatnonzero(SLACK * batch.norms * items.norms[items.order[start]] >= thresholds)):
            search(active, start)
    return best_first(batch.heaps)


@kernel
def _search(
    batch: Queries,
    vectors: ndarray,
    items: ndarray,
    panels: Table,
    norms: Table,
    positions: ndarray,
    allowed: ndarray | None,
    block: Block,
) -> None:
    count, mbatch = len(block.queries), len(block.seen) * STRETCH
    for place, query in enumerate(block.queries):
        quantized.encode(batch.vectors[query], batch.norms[query], block.words[place])
        low, stop = _entries(batch, query)
        for item in batch.seen[low:stop]:
            rank = positions[item] if item < len(positions) else mbatch
            if rank < mbatch:
                block.seen[rank // STRETCH, place] |= np.uint64(1) << np.uint64(rank % STRETCH)
    for first in range(0, len(items), STRETCH):
        count = _still_searching(batch, block, count, norms[first // LANES, 0])
        if count == 0:
            break
        for start in range(0, count, TILE):
            quantized.find_candidates(block.words[start:], block.needs[start:], panels, norms, first, block.masks)
            for place in range(start, min(start + TILE, count)):
                query, mask = block.queries[place], block.masks[place - start]
                if mask and first < mbatch:
                    mask &= ~block.seen[first // STRETCH, block.columns[place]]
                while mask:
                    position, mask = first + np.int64(trailing_zeros(mask)), mask & mask - np.uint64(1)
                    if position >= len(items) or (allowed is not None and not allowed[items[position]]):
                        continue
                    if first < mbatch or not _has_seen(batch, query, items[position]):
                        _offer(batch, query, items[position], vectors)


@inline
def _still_searching(batch: Queries, block: Block, count: int, longest: np.float32) -> int:
    """By Cauchy-Schwarz, a query is done once no remaining item has the norm to reach its k-th score."""
    for place in range(count - 1, -1, -1):
        query = np.uint64(block.queries[place])
        block.needs[place] = quantized.threshold(batch.thresholds[query], batch.norms[query])
        if SLACK * batch.norms[query] * longest < batch.thresholds[query]:
            count -= 1
            block.queries[place], block.columns[place] = block.queries[count], block.columns[count]
            block.needs[place] = block.needs[count]
            for n in range(block.words.shape[1]):
                block.words[place, n] = block.words[count, n]
    return count


@inline
def _entries(batch: Queries, query: int) -> tuple[int, int]:
    row = batch.rows[query]
    return (batch.seen_indptr[row], batch.seen_indptr[row + 1]) if row >= 0 else (0, 0)


@inline
def _has_seen(batch: Queries, query: int, item: int) -> bool:
    low, stop = _entries(batch, query)
    size = stop - low
    while size > 1:
        half = size >> 1
        low += half * (batch.seen[np.uint64(low + half)] <= item)
        size -= half
    return size > 0 and batch.seen[low] == item


@inline
def _offer(batch: Queries, query: int, item: int, vectors: ndarray) -> None:
    heap = batch.heaps[query]
    if offer(heap, _product(batch.vectors[query], vectors[item]), item):
        batch.thresholds[query] = max(batch.thresholds[query], score_of(heap[0]))


@in_any_order
def _product(left: ndarray, right: ndarray) -> np.float32:
    total = np.float32(0)
    for n in range(np.uint64(len(left))):
        total += left[n] * right[n]
    return total
