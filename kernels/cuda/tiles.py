"""Helpers for Triton kernels that work on a tile: a block of rows of a factor table."""

from typing import TypeAlias

import triton
import triton.language as tl

Pointer: TypeAlias = tl.tensor  # noqa: UP040, as Triton cannot compile a `type` alias
Block: TypeAlias = tl.tensor  # noqa: UP040

TILE_FLOATS = 2**11  # for each program, so that its tiles fit in registers
MAX_ROWS = 256
OPTIONS = {"enable_fp_fusion": True}  # for every launch: Triton warns unless it is told whether to fuse a·b + c


def tile_shape(factors: int, depth: int = 1) -> dict[str, int]:
    """The constants and options of a kernel that holds `depth` rows of `factors` floats for each example."""
    columns = triton.next_power_of_2(factors)
    rows = min(max(TILE_FLOATS // (columns * depth), 1), MAX_ROWS)
    return {"FACTORS": factors, "COLUMNS": columns, "ROWS": rows, **OPTIONS}


@triton.jit
def cells(rows: Block, live: Block, FACTORS: tl.constexpr, COLUMNS: tl.constexpr) -> tuple[Block, Block]:
    """The 64-bit offsets of some rows of a table, and their mask."""
    columns = tl.arange(0, COLUMNS)[None, :]
    return rows.to(tl.int64)[:, None] * FACTORS + columns, live[:, None] & (columns < FACTORS)


@triton.jit
def gather(table: Pointer, rows: Block, live: Block, FACTORS: tl.constexpr, COLUMNS: tl.constexpr) -> Block:
    offsets, mask = cells(rows, live, FACTORS, COLUMNS)
    return tl.load(table + offsets, mask, other=0)


@triton.jit
def norms(vectors: Block) -> Block:
    return tl.sqrt(tl.sum(vectors * vectors, 1))


@triton.jit
def softplus(x: Block) -> Block:
    return tl.maximum(x, 0) + tl.log(1 + tl.exp(-tl.abs(x)))
