"""A random order within each row of a sparse matrix.

Each place finds its own entry by the swap-or-not shuffle (Hoang, Morris, Rogaway 2012), so nothing is sorted.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from penchant.kernels import Sparse
from penchant.kernels.cuda.lookup import BLOCK, search
from penchant.kernels.cuda.tiles import OPTIONS, Block, Pointer

ROUNDS = tl.constexpr(16)  # each moves half of the entries


def shuffle_rows(matrix: Sparse, rows: Tensor, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    offsets = matrix.offsets(rows)
    count = int(offsets[-1])
    owners, columns, entries = (torch.empty(count, dtype=torch.int32, device=rows.device) for _ in range(3))
    if count:
        arrays = *matrix, rows.contiguous(), offsets, owners, columns, entries
        _shuffle[(triton.cdiv(count, BLOCK),)](*arrays, len(rows), count, seed % 2**31, BLOCK, **OPTIONS)
    return owners, columns, entries


@triton.jit
def _mixed(bits: Block) -> Block:
    """MurmurHash3's last step, which is much cheaper than `tl.randint`."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@triton.jit(do_not_specialize=["row_count", "count", "seed"])
def _shuffle(
    indptr: Pointer,
    indices: Pointer,
    rows: Pointer,
    offsets: Pointer,
    owners: Pointer,
    columns: Pointer,
    entries: Pointer,
    row_count: int,
    count: int,
    seed: int,
    BLOCK: tl.constexpr,
) -> None:
    n = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = n < count
    position = search(offsets, tl.zeros_like(n), tl.zeros_like(n) + row_count, n) - 1
    row = tl.load(rows + position)
    first = tl.load(indptr + row)
    length, place = (tl.load(indptr + row + 1) - first).to(tl.uint32), (n - tl.load(offsets + position)).to(tl.uint32)
    key = tl.randint(seed, row).to(tl.uint32)
    for _ in range(ROUNDS):
        key = _mixed(key + 0x9E3779B9)
        pivot = tl.umulhi(key, length)
        partner = tl.where(pivot >= place, pivot - place, pivot + length - place)
        place = tl.where(_mixed(key ^ tl.maximum(place, partner)) & 1 == 1, partner, place)
    entry = first + place.to(tl.int64)
    tl.store(owners + n, row, live)
    tl.store(columns + n, tl.load(indices + entry, live), live)
    tl.store(entries + n, entry, live)
