"""Exact top-k by inner product, fused with the product and pruned by norm."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.heap import is_worse, replace_worst, sort_heap
from penchant.kernels.cpu.simd import LANES, Table, prefetch, reaches, zeros
from penchant.kernels.cpu.threads import even_spans, in_parallel, inline, kernel
from penchant.kernels.sparse import Sparse

TILE = 6  # queries scored at once: with one panel they fill AVX2's sixteen registers
BLOCK = 384  # queries that share each stretch of the catalogue while it is in cache
STRETCH = 8  # panels between two looks at the bound
PART_FLOATS = 2**26
SLACK = np.float32(1.001)  # covers float32 rounding in the norms and scores


class Catalogue(NamedTuple):
    """Item vectors by falling norm. Few searches get past the first part, so only its panels are kept."""

    panels: Tensor  # (panels, factors, 16)
    vectors: ndarray
    items: ndarray  # the item at each position
    norms: ndarray


def catalogue(vectors: Tensor) -> Catalogue:
    """Lay out item vectors for `top_k`. Worth keeping between calls."""
    source = vectors.contiguous().numpy()
    norms = np.sqrt(np.einsum("if,if->i", source, source))
    items = np.argsort(-norms).astype(np.int32)
    part = (PART_FLOATS // (source.shape[1] * LANES) + 1) * LANES
    return Catalogue(_panels(source, items[:part]), source, items, norms[items])


def _panels(source: ndarray, items: ndarray) -> Tensor:
    """Those items' vectors, transposed 16 at a time."""
    panels = np.zeros((-(-len(items) // LANES), source.shape[1], LANES), np.float32)
    _pack(source, items, panels)
    return torch.from_numpy(panels)


def top_k(
    queries: Tensor, items: Catalogue, k: int, seen: Sparse, rows: Tensor, allowed: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The `k` best items and their scores for each query, best first, and the lower id first in a tie.

    Query `n` never gets the items in row `rows[n]` of `seen` (sorted; −1 for no row), or those that the
    `allowed` mask leaves out. Short lists are padded with item −1.
    """
    vectors = queries.numpy()
    norms = SLACK * np.sqrt(np.einsum("qf,qf->q", vectors, vectors))
    best = np.full((len(vectors), k), -1, np.int32), np.full((len(vectors), k), -np.inf, np.float32)
    filters = seen.indptr.numpy(), seen.indices.numpy(), rows.numpy().astype(np.int64)
    mask = None if allowed is None else allowed.numpy()
    threads = torch.get_num_threads()

    def search(active: ndarray, panels: Tensor, part: slice) -> None:
        shared = vectors, norms, Table(panels), items.items[part], items.norms[part], *filters, mask, *best
        count = threads * (1 + len(active) // (BLOCK * threads))  # so that no thread is left with a last block alone
        size = TILE * (1 + len(active) // (TILE * count))
        blocks = (active[start : start + size] for start in range(0, len(active), size))
        in_parallel(lambda block: _search(*shared, block, Table(torch.empty(TILE, LANES))), blocks)

    length = len(items.panels) * LANES
    search(np.arange(len(vectors)), items.panels, slice(length))
    for start in range(length, len(items.items), length):
        if len(active := np.flatnonzero(norms * items.norms[start] >= best[1][:, 0])):
            search(active, _panels(items.vectors, items.items[start : start + length]), slice(start, start + length))
    in_parallel(lambda span: _sort(*best, *span), even_spans(len(vectors), k))
    return torch.from_numpy(best[0]), torch.from_numpy(best[1])


@kernel
def _pack(source: ndarray, items: ndarray, panels: ndarray) -> None:
    for position, item in enumerate(items):
        later = np.int64(items[min(position + 8, len(items) - 1)]) * source.shape[1]
        for f in range(0, source.shape[1], LANES):
            prefetch(source, later + f)
        for f in range(source.shape[1]):
            panels[position // LANES, f, position % LANES] = source[item, f]


@inline
def _contains(ordered: ndarray, item: int) -> bool:
    low, size = 0, len(ordered)
    while size > 1:
        half = size >> 1
        low += half * (ordered[low + half] <= item)
        size -= half
    return size > 0 and ordered[low] == item


@inline
def _score_tile(queries: ndarray, tile: ndarray, panels: Table, panel: int, scores: Table) -> None:
    """Six queries against sixteen items. A short tile repeats its last query."""
    last, factors = len(tile) - 1, queries.shape[1]
    a, b, c = queries[tile[0]], queries[tile[min(1, last)]], queries[tile[min(2, last)]]
    d, e, f = queries[tile[min(3, last)]], queries[tile[min(4, last)]], queries[tile[min(5, last)]]
    sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = zeros(panels)
    for n in range(factors):
        column = panels[panel * factors + n]
        sum_a += a[n] * column
        sum_b += b[n] * column
        sum_c += c[n] * column
        sum_d += d[n] * column
        sum_e += e[n] * column
        sum_f += f[n] * column
    scores[0], scores[1], scores[2], scores[3], scores[4], scores[5] = (sum_a, sum_b, sum_c, sum_d, sum_e, sum_f)


@kernel
def _search(
    queries: ndarray,
    query_norms: ndarray,
    panels: Table,
    items: ndarray,
    item_norms: ndarray,
    seen_indptr: ndarray,
    seen: ndarray,
    rows: ndarray,
    allowed: ndarray | None,
    best_items: ndarray,
    best_scores: ndarray,
    active: ndarray,
    scores: Table,
) -> None:
    count, k = len(active), best_items.shape[1]
    panel_count = -(-len(items) // LANES)
    for stretch in range(0, panel_count, STRETCH):
        # By Cauchy-Schwarz, a query is done once no remaining item is long enough to reach its k-th score.
        remaining = 0
        for query in active[:count]:
            active[remaining] = query
            remaining += query_norms[query] * item_norms[stretch * LANES] >= best_scores[query, 0]
        count = remaining
        if count == 0:
            break
        for start in range(0, count, TILE):
            tile = active[start : min(start + TILE, count)]
            for panel in range(stretch, min(stretch + STRETCH, panel_count)):
                _score_tile(queries, tile, panels, panel, scores)
                for slot, query in enumerate(tile):
                    if not reaches(scores[slot], best_scores[query, 0]):
                        continue
                    row = rows[query]
                    history = seen[seen_indptr[row] : seen_indptr[row + 1]] if row >= 0 else seen[:0]
                    for lane, item in enumerate(items[panel * LANES : (panel + 1) * LANES]):
                        score = scores[slot, lane]
                        if not is_worse(best_scores[query, 0], best_items[query, 0], score, item):
                            continue
                        if (allowed is None or allowed[item]) and not _contains(history, item):
                            replace_worst(best_items[query], best_scores[query], k, item, score)


@kernel
def _sort(best_items: ndarray, best_scores: ndarray, start: int, stop: int) -> None:
    for query in range(start, stop):
        sort_heap(best_items[query], best_scores[query])
