"""Negative sampling with no rejection, so that every thread takes about as long.

A point is drawn in the mass that the user has not seen, and then moved past the seen items before it.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from penchant.kernels import Sparse
from penchant.kernels.cuda.lookup import BLOCK, search
from penchant.kernels.cuda.shuffle import shuffle_rows
from penchant.kernels.cuda.tiles import OPTIONS, Pointer

TOTAL_MASS = 2**34  # weights become whole numbers, so that rounding never lands on a seen item


def sample_triples(
    positives: Sparse, seen: Sparse, users: Tensor, weights: Tensor | None, items: int, candidates: int, seed: int
) -> tuple[Tensor, Tensor, Tensor]:
    _, shuffled, _ = shuffle_rows(positives, users, seed)
    history, _ = seen.take(users)
    mass = users.new_ones(items, dtype=torch.int64)
    if weights is not None:
        mass = (weights.double() * (TOTAL_MASS / weights.sum(dtype=torch.float64))).ceil().long()
    before, seen_before = (torch.nn.functional.pad(each.cumsum(0), (1, 0)) for each in (mass, mass[history.indices]))
    unseen_before = before[history.indices] - (seen_before[:-1] - seen_before[history.indptr[history.rows]])
    owners, negatives = Sparse(positives.offsets(users), shuffled).rows, users.new_empty(len(shuffled), candidates)
    if count := negatives.numel():
        _draw[(triton.cdiv(count, BLOCK),)](
            owners,
            history.indptr,
            unseen_before,
            seen_before,
            before,
            negatives,
            count,
            candidates,
            items,
            seed % 2**31,
            weights is None,
            BLOCK,
            **OPTIONS,
        )
    return users[owners], shuffled, negatives


@triton.jit(do_not_specialize=["count", "candidates", "items", "seed"])
def _draw(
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
    UNIFORM: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    n = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = n < count
    owner = tl.load(owners + n // candidates, live, 0)
    first, end = tl.load(indptr + owner), tl.load(indptr + owner + 1)
    base = tl.load(seen_before + first)
    unseen = tl.load(before + items) - (tl.load(seen_before + end) - base)
    high, low, _, _ = tl.randint4x(seed, n)
    bits = ((high.to(tl.int64) & 0x7FFFFFFF) << 31) | (low.to(tl.int64) & 0x7FFFFFFF)
    point = bits % tl.maximum(unseen, 1)
    point += tl.load(seen_before + search(unseen_before, first, end, point)) - base
    if not UNIFORM:
        point = search(before, tl.zeros_like(point), tl.zeros_like(point) + items, point) - 1
    tl.store(negatives + n, point, live)
