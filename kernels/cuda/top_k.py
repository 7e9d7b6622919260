"""Exact top-k, fused with the product and pruned by norm. Each program keeps its queries' lists in registers.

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

QUERIES, FEW_QUERIES, ITEMS, DEPTH = 64, 16, 64, 16  # a tile of the product
MAX_KEPT = 64  # a longer list takes more passes, each starting after the last one's end
PROGRAMS = 1024  # several for each multiprocessor of the largest GPUs
SLACK = 1.001
NOBODY = tl.constexpr(2**31 - 1 - MAX_KEPT)  # ids from here up fill empty places


class Catalogue(NamedTuple):
    """Item vectors by falling norm."""

    vectors: Tensor  # (factors, items), so that neighbouring threads read neighbouring addresses
    items: Tensor
    norms: Tensor


def catalogue(vectors: Tensor) -> Catalogue:
    norms, items = torch.linalg.vector_norm(vectors, dim=1).sort(descending=True)
    return Catalogue(vectors[items].T.contiguous(), items.int(), norms)


def top_k(
    queries: Tensor, items: Catalogue, k: int, seen: Sparse, rows: Tensor, allowed: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    count, factors = queries.shape
    norms = SLACK * torch.linalg.vector_norm(queries, dim=1)
    found, scores = items.items.new_full((count, k + 1), -1), queries.new_full((count, k + 1), torch.inf)
    tile = QUERIES if count > FEW_QUERIES else FEW_QUERIES
    for start in range(0, k if count else 0, MAX_KEPT):
        kept, blocks = min(k - start, MAX_KEPT), triton.cdiv(count, tile)
        shares = max(min(PROGRAMS // blocks, triton.cdiv(len(items.items), ITEMS)), 1)
        best, best_scores = found.new_empty(count, shares * kept), scores.new_empty(count, shares * kept)
        after = found[:, start].contiguous(), scores[:, start].contiguous()
        _search[blocks, shares](
            queries.contiguous(),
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
            kept,
            FACTORS=factors,
            KEPT=triton.next_power_of_2(kept),
            QUERIES=tile,
            ITEMS=ITEMS,
            DEPTH=DEPTH,
            num_warps=8 if tile == QUERIES else 4,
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
def _scores(
    queries: Pointer,
    live: Block,
    items: Pointer,
    listed: Block,
    stride: Block,
    FACTORS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> Block:
    """A tile of the product. Columns past the last multiple of `DEPTH`, such as a bias, are added one at a time."""
    scores = tl.zeros((queries.shape[0], items.shape[0]), tl.float32)
    for depth in range(FACTORS // DEPTH):
        f = depth * DEPTH + tl.arange(0, DEPTH)
        left = tl.load(queries[:, None] + f[None, :], live[:, None], 0)
        right = tl.load(items[None, :] + f.to(tl.int64)[:, None] * stride, listed[None, :], 0)
        scores = tl.dot(left, right, scores, input_precision="ieee")
    for last in range(FACTORS // DEPTH * DEPTH, FACTORS):
        column = tl.load(items + last * stride.to(tl.int64), listed, 0)
        scores += tl.load(queries + last, live, 0)[:, None] * column[None, :]
    return scores


@triton.jit(do_not_specialize=["count", "item_count", "kept"])
def _search(
    queries: Pointer,
    query_norms: Pointer,
    vectors: Pointer,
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
    kept: int,
    FACTORS: tl.constexpr,
    KEPT: tl.constexpr,
    QUERIES: tl.constexpr,
    ITEMS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    query = tl.program_id(0).to(tl.int64) * QUERIES + tl.arange(0, QUERIES)
    live, places = query < count, tl.arange(0, KEPT)[None, :]
    row, norm = tl.load(rows + query, live, -1), tl.load(query_norms + query, live, 0)
    last_item = tl.load(last_items + query, live, 0)[:, None]
    last_score = tl.load(last_scores + query, live, 0)[:, None]
    best_items = NOBODY + places + tl.zeros((QUERIES, KEPT), tl.int32)
    best_scores = tl.where(live[:, None] & (places < kept), float("-inf"), float("inf"))
    worst_score, worst_item = _worst(best_scores, best_items)

    share, shares = tl.program_id(1), tl.num_programs(1)
    start = share * ITEMS
    searching = tl.max(live.to(tl.int32)) > 0
    while searching:
        position = start + tl.arange(0, ITEMS)
        listed = position < item_count
        scores = _scores(queries + query * FACTORS, live, vectors + position, listed, item_count, FACTORS, DEPTH)
        ids = tl.load(items + position, listed, 0)
        if allowed is not None:
            listed = listed & (tl.load(allowed + ids, listed, 0) != 0)
        item = ids[None, :]
        waiting = listed[None, :] & _beats(last_score, last_item, scores, item)
        waiting = waiting & _beats(scores, item, worst_score[:, None], worst_item[:, None])
        while tl.max(waiting.to(tl.int32)) > 0:  # rare once the lists have filled
            top_score = tl.max(tl.where(waiting, scores, float("-inf")), 1)
            top_item = tl.min(tl.where(waiting & (scores == top_score[:, None]), item, NOBODY), 1)
            offered = top_item != NOBODY
            enters = offered & (entry_at(seen_indptr, seen, row, top_item, offered & (row >= 0)) < 0)
            replaced = enters[:, None] & (best_items == worst_item[:, None])
            best_items = tl.where(replaced, top_item[:, None], best_items)
            best_scores = tl.where(replaced, top_score[:, None], best_scores)
            worst_score, worst_item = _worst(best_scores, best_items)
            waiting = (
                waiting & (item != top_item[:, None]) & _beats(scores, item, worst_score[:, None], worst_item[:, None])
            )
        start += shares * ITEMS
        reachable = norm * tl.load(item_norms + start, start < item_count, 0) >= worst_score
        searching = (start < item_count) & (tl.max(reachable.to(tl.int32)) > 0)
    out, mask = (query[:, None] * shares + share) * kept + places, live[:, None] & (places < kept)
    tl.store(out_items + out, best_items, mask)
    tl.store(out_scores + out, best_scores, mask)
