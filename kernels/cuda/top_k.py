"""Exact top-k, fused with the product and pruned by norm. Each program keeps its queries' lists in registers.

Tensor cores find cosines in 16 bits. With a bound on their error, those pick the few items to score in full.
When the queries are too few to fill the GPU, the catalogue is dealt out among programs and their lists are merged.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from penchant.kernels import Sparse
from penchant.kernels.cuda.lookup import entry_at
from penchant.kernels.cuda.tiles import OPTIONS, Block, Pointer

QUERIES, FEW_QUERIES, ITEMS = 64, 16, 64  # a tile of the product
PLACES = 2048  # of all the lists that a program's registers hold
MIN_DEPTH, MAX_DEPTH = 16, 64  # the factors that one step of the product takes
MAX_KEPT = 64  # a longer list takes more passes, each starting after the last one's end
PROGRAMS = 1024  # several for each multiprocessor of the largest GPUs
ERROR = tl.constexpr(2.0**-9)  # of a cosine: twice what rounding both sides to 16 bits can add up to
NOBODY = tl.constexpr(2**31 - 1 - MAX_KEPT)  # ids from here up fill empty places


class Catalogue(NamedTuple):
    """Item vectors, and the same by falling norm."""

    vectors: Tensor
    directions: Tensor  # (factors, items), padded to whole tiles
    items: Tensor
    norms: Tensor


def _norms(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=1, dtype=torch.float64).float()  # tiny squares would round to 0


def _directions(vectors: Tensor, norms: Tensor, rows: int) -> Tensor:
    """Unit vectors in 16 bits, padded with zeros to that many rows and to a multiple of `MIN_DEPTH` columns."""
    count, factors = vectors.shape
    padded = vectors.new_zeros(rows, MIN_DEPTH * triton.cdiv(factors, MIN_DEPTH), dtype=torch.float16)
    padded[:count, :factors] = vectors / norms.where(norms > 0, 1)[:, None]
    return padded


def catalogue(vectors: Tensor) -> Catalogue:
    norms, items = _norms(vectors).sort(descending=True)
    directions = _directions(vectors[items], norms, ITEMS * max(triton.cdiv(len(items), ITEMS), 1))
    return Catalogue(vectors.contiguous(), directions.T.contiguous(), items.int(), norms)


def top_k(
    queries: Tensor, items: Catalogue, k: int, seen: Sparse, rows: Tensor, allowed: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    (count, factors), (width, padded_items) = queries.shape, items.directions.shape
    found, scores = items.items.new_full((count, k + 1), -1), queries.new_full((count, k + 1), torch.inf)
    length = triton.next_power_of_2(min(k, MAX_KEPT))  # one binary for all passes, so that they round alike
    tile = min(QUERIES, PLACES // max(length, 1)) if count > FEW_QUERIES else FEW_QUERIES
    blocks, norms = triton.cdiv(count, tile), _norms(queries)
    directions = _directions(queries, norms, blocks * tile)
    for start in range(0, k if count else 0, MAX_KEPT):
        kept, shares = min(k - start, MAX_KEPT), max(min(PROGRAMS // blocks, padded_items // ITEMS), 1)
        best, best_scores = found.new_empty(count, shares * kept), scores.new_empty(count, shares * kept)
        after = found[:, start].contiguous(), scores[:, start].contiguous()
        _search[blocks, shares](
            queries.contiguous(),
            directions,
            norms,
            *items,
            *seen,
            rows.contiguous(),
            allowed,
            *after,
            best,
            best_scores,
            count,
            len(items.items),
            padded_items,
            kept,
            FACTORS=factors,
            WIDTH=width,
            DEPTH=min(width & -width, MAX_DEPTH),
            KEPT=length,
            QUERIES=tile,
            ITEMS=ITEMS,
            maxnreg=255,  # or the assembler spills a few registers to stay at 128
            **OPTIONS,
        )
        best, by_id = best.sort(1)
        best_scores, by_score = best_scores.gather(1, by_id).sort(dim=1, descending=True, stable=True)
        places = slice(start + 1, start + 1 + kept)
        found[:, places], scores[:, places] = best.gather(1, by_score[:, :kept]), best_scores[:, :kept]
    return found[:, 1:].masked_fill(found[:, 1:] >= NOBODY.value, -1), scores[:, 1:]


@triton.jit
def _beats(score: Block, item: Block, other_score: Block, other_item: Block) -> Block:
    return (score > other_score) | ((score == other_score) & (item < other_item))


@triton.jit
def _worst(scores: Block, items: Block) -> tuple[Block, Block]:
    score = tl.min(scores, 1)
    return score, tl.max(tl.where(scores == score[:, None], items, -1), 1)


@triton.jit
def _any(mask: Block) -> Block:
    return tl.max(mask.to(tl.int32)) > 0


@triton.jit
def _next_offer(ceiling: Block, item: Block, worst_score: Block, worst_item: Block) -> Block:
    """Each query's item of highest ceiling, or `NOBODY` if that could not enter its list."""
    top = tl.max(ceiling, 1)
    top_item = tl.min(tl.where(ceiling == top[:, None], item, NOBODY), 1)
    return tl.where((top > float("-inf")) & _beats(top, top_item, worst_score, worst_item), top_item, NOBODY)


@triton.jit
def _highest_cosines(
    queries: Pointer, items: Pointer, stride: Block, WIDTH: tl.constexpr, DEPTH: tl.constexpr
) -> Block:
    """A tile of the product of directions, raised by its largest error."""
    cosines = tl.full((queries.shape[0], items.shape[0]), ERROR, tl.float32)
    for depth in range(0, WIDTH, DEPTH):
        f = depth + tl.arange(0, DEPTH)
        right = tl.load(items[None, :] + f.to(tl.int64)[:, None] * stride)
        cosines = tl.dot(tl.load(queries[:, None] + f[None, :]), right, cosines)
    return cosines


@triton.jit
def _exact_scores(queries: Pointer, items: Pointer, live: Block, FACTORS: tl.constexpr) -> Block:
    """Each query's product with its own item."""
    products = tl.zeros((queries.shape[0], 16), tl.float32)
    for depth in range(0, FACTORS, 16):
        f = depth + tl.arange(0, 16)[None, :]
        mask = live[:, None] & (f < FACTORS)
        products += tl.load(queries[:, None] + f, mask, 0) * tl.load(items[:, None] + f, mask, 0)
    return tl.sum(products, 1)


@triton.jit(do_not_specialize=["count", "item_count", "kept"])
def _search(
    queries: Pointer,
    query_directions: Pointer,
    query_norms: Pointer,
    vectors: Pointer,
    item_directions: Pointer,
    items: Pointer,
    item_norms: Pointer,
    seen_indptr: Pointer,
    seen: Pointer,
    rows: Pointer,
    allowed: Pointer,
    last_items: Pointer,
    last_scores: Pointer,
    out_items: Pointer,
    out_scores: Pointer,
    count: int,
    item_count: int,
    padded_items: int,
    kept: int,
    FACTORS: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    KEPT: tl.constexpr,
    QUERIES: tl.constexpr,
    ITEMS: tl.constexpr,
) -> None:
    """An item waits for its exact score while its `ceiling` could enter the list. Otherwise that is set to −∞."""
    query = tl.program_id(0).to(tl.int64) * QUERIES + tl.arange(0, QUERIES)
    live, places = query < count, tl.arange(0, KEPT)[None, :]
    row, norm = tl.load(rows + query, live, -1), tl.load(query_norms + query, live, 0)
    last_item, last_score = tl.load(last_items + query, live, 0), tl.load(last_scores + query, live, 0)
    best_items = NOBODY + places + tl.zeros((QUERIES, KEPT), tl.int32)
    best_scores = tl.where(live[:, None] & (places < kept), float("-inf"), float("inf"))
    worst_score, worst_item = _worst(best_scores, best_items)

    share, shares = tl.program_id(1), tl.num_programs(1)
    tile, searching = share, _any(live)
    while searching:
        position = tile * ITEMS + tl.arange(0, ITEMS)
        listed = position < item_count
        lengths = tl.load(item_norms + position, listed, 0)[None, :]
        directions = query_directions + query * WIDTH, item_directions + position
        ceiling = _highest_cosines(*directions, padded_items, WIDTH, DEPTH) * lengths
        if _any(tl.max(ceiling, 1) * norm >= worst_score):  # rare once the lists have filled
            ids = tl.load(items + position, listed, 0)
            if allowed is not None:
                listed = listed & (tl.load(allowed + ids, listed, 0) != 0)
            item, ceiling = ids[None, :], ceiling * norm[:, None]
            floor = ceiling - lengths * (2 * ERROR) * norm[:, None]
            waiting = listed[None, :] & _beats(last_score[:, None], last_item[:, None], floor, item)
            ceiling = tl.where(waiting, ceiling, float("-inf"))
            top_item = _next_offer(ceiling, item, worst_score, worst_item)
            while _any(top_item != NOBODY):
                offered = top_item != NOBODY
                vector = vectors + top_item.to(tl.int64) * FACTORS
                score = _exact_scores(queries + query * FACTORS, vector, offered, FACTORS)
                enters = offered & _beats(last_score, last_item, score, top_item)
                enters &= _beats(score, top_item, worst_score, worst_item)
                enters &= entry_at(seen_indptr, seen, row, top_item, enters & (row >= 0)) < 0
                replaced = enters[:, None] & (best_items == worst_item[:, None])
                best_items = tl.where(replaced, top_item[:, None], best_items)
                best_scores = tl.where(replaced, score[:, None], best_scores)
                worst_score, worst_item = _worst(best_scores, best_items)
                ceiling = tl.where(item == top_item[:, None], float("-inf"), ceiling)
                top_item = _next_offer(ceiling, item, worst_score, worst_item)
        tile += shares
        remains = tile * ITEMS < item_count
        searching = remains & _any(norm * (1 + ERROR) * tl.load(item_norms + tile * ITEMS, remains, 0) >= worst_score)
    out, mask = (query[:, None] * shares + share) * kept + places, live[:, None] & (places < kept)
    tl.store(out_items + out, best_items, mask)
    tl.store(out_scores + out, best_scores, mask)
