"""Negative sampling with no rejection, so that every thread takes about as long.

A point is drawn in the mass that the user has not seen, and then moved past the seen items before it.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

from penchant.kernels import Sparse
from penchant.kernels.cuda.lookup import BLOCK, search
from penchant.kernels.cuda.shuffle import shuffle_rows
from penchant.kernels.cuda.tiles import OPTIONS, Block, Pointer

TOTAL_MASS = 2**34  # weights become whole numbers, so that rounding never lands on a seen item


def sample_triples(
    positives: Sparse, seen: Sparse, users: Tensor, weights: Tensor | None, items: int, candidates: int, seed: int
) -> tuple[Tensor, Tensor, Tensor]:
    owners, shuffled, _ = shuffle_rows(positives, users, seed)
    negatives = owners.new_empty(len(owners), candidates)
    if count := negatives.numel():
        grid, draws = (triton.cdiv(count, BLOCK),), (negatives, count, candidates, items, (seed + 1) % 2**31, BLOCK)
        if weights is None:
            _draw_uniformly[grid](owners, *seen, *draws, **OPTIONS)
        else:
            history, _ = seen.take(users)
            positions = Sparse(positives.offsets(users), shuffled).rows
            _draw_by_weight[grid](positions, history.indptr, *_masses(history, weights), *draws, **OPTIONS)
    return owners, shuffled, negatives


def _masses(history: Sparse, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mass before each entry that its user has not seen, that of all earlier entries, and that before each item."""
    mass = (weights.double() * (TOTAL_MASS / weights.sum(dtype=torch.float64))).ceil().long()
    before, seen_before = (pad(each.cumsum(0), (1, 0)) for each in (mass, mass[history.indices]))
    unseen_before = before[history.indices] - (seen_before[:-1] - seen_before[history.indptr[history.rows]])
    return unseen_before, seen_before, before


@triton.jit
def _own_draws(owners: Pointer, indptr: Pointer, count: int, candidates: int, BLOCK: tl.constexpr) -> tuple[Block, ...]:
    """This program's draws, whether each exists, and where its user's history starts and ends."""
    n = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = n < count
    owner = tl.load(owners + n // candidates, live, 0)
    return n, live, tl.load(indptr + owner), tl.load(indptr + owner + 1)


@triton.jit
def _random_below(limit: Block, seed: int, n: Block) -> Block:
    high, low, _, _ = tl.randint4x(seed, n)
    return (((high.to(tl.int64) & 0x7FFFFFFF) << 31) | (low.to(tl.int64) & 0x7FFFFFFF)) % tl.maximum(limit, 1)


@triton.jit(do_not_specialize=["count", "candidates", "items", "seed"])
def _draw_uniformly(
    owners: Pointer,
    indptr: Pointer,
    seen: Pointer,
    negatives: Pointer,
    count: int,
    candidates: int,
    items: int,
    seed: int,
    BLOCK: tl.constexpr,
) -> None:
    """Before the user's seen item number j lie seen[j] − j unseen ones."""
    n, live, first, end = _own_draws(owners, indptr, count, candidates, BLOCK)
    point = _random_below(items - (end - first), seed, n) - first
    tl.store(negatives + n, point + search(seen, first, end, point, LESS_PLACE=True), live)


@triton.jit(do_not_specialize=["count", "candidates", "items", "seed"])
def _draw_by_weight(
    owners: Pointer,
    indptr: Pointer,
    unseen_before: Pointer,
    seen_before: Pointer,
    before: Pointer,
    negatives: Pointer,
    count: int,
    candidates: int,
    items: int,
    seed: int,
    BLOCK: tl.constexpr,
) -> None:
    n, live, first, end = _own_draws(owners, indptr, count, candidates, BLOCK)
    base = tl.load(seen_before + first)
    point = _random_below(tl.load(before + items) - (tl.load(seen_before + end) - base), seed, n)
    point += tl.load(seen_before + search(unseen_before, first, end, point)) - base
    tl.store(negatives + n, search(before, tl.zeros_like(point), tl.zeros_like(point) + items, point) - 1, live)
