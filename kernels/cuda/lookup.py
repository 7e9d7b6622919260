"""Finding entries of a sparse matrix."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from penchant.kernels import Sparse
from penchant.kernels.cuda.tiles import OPTIONS, Block, Pointer

BLOCK = 512  # searches for each program


def find(matrix: Sparse, rows: Tensor, columns: Tensor) -> Tensor:
    entries = torch.full_like(columns, -1, dtype=torch.int64, memory_format=torch.contiguous_format)
    if count := entries.numel():
        _find[(triton.cdiv(count, BLOCK),)](
            *matrix, rows.contiguous(), columns.contiguous(), entries, count, count // len(rows), BLOCK, **OPTIONS
        )
    return entries


@triton.jit
def search(ordered: Pointer, low: Block, high: Block, wanted: Block, LESS_PLACE: tl.constexpr = False) -> Block:
    """The first place in [low, high) whose value, or value less its place, is above `wanted`. Or else `high`."""
    while tl.max(high - low) > 0:
        middle, searching = (low + high) // 2, low < high
        past = tl.load(ordered + middle, searching, 0) > (wanted + middle if LESS_PLACE else wanted)
        low, high = tl.where(searching & ~past, middle + 1, low), tl.where(searching & past, middle, high)
    return low


@triton.jit
def entry_at(indptr: Pointer, indices: Pointer, rows: Block, columns: Block, live: Block) -> Block:
    first = tl.load(indptr + rows, live, 0)
    last = search(indices, first, tl.load(indptr + rows + 1, live, 0), columns) - 1
    return tl.where((last >= first) & (tl.load(indices + last, last >= first, 0) == columns), last, -1)


@triton.jit(do_not_specialize=["count", "width"])
def _find(
    indptr: Pointer,
    indices: Pointer,
    rows: Pointer,
    columns: Pointer,
    entries: Pointer,
    count: int,
    width: int,
    BLOCK: tl.constexpr,
) -> None:
    n = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    live = n < count
    tl.store(
        entries + n,
        entry_at(indptr, indices, tl.load(rows + n // width, live, 0), tl.load(columns + n, live, 0), live),
        live,
    )
