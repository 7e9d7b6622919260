"""Blocks of factor rows."""

from typing import TypeAlias

import triton
import triton.language as tl

Pointer: TypeAlias = tl.tensor  # noqa: UP040, as Triton cannot compile a `type` alias
Block: TypeAlias = tl.tensor  # noqa: UP040

# Floats in a program's tile: a few dozen registers a thread. The interpreter pays for each program instead.
TILE_FLOATS = 2**19 if triton.knobs.runtime.interpret else 2**12


def tile_shape(factors: int, count: int, depth: int = 1) -> dict[str, int]:
    """The constants of a kernel that works on up to `count` examples, with `depth` rows for each."""
    columns = triton.next_power_of_2(factors)
    rows = min(max(TILE_FLOATS // (columns * depth), 1), max(triton.next_power_of_2(count), 256))
    return {"FACTORS": factors, "COLUMNS": columns, "ROWS": rows}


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
