"""Rows four at a time. Summing the lanes of a dot product takes longer than multiplying, and four can share the sums.

A vector of four floats is repeated in each block of four lanes, so that no shuffle of it crosses a block.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from penchant.kernels.cpu.simd import FLOAT, FUSE, LANES, TableType, VectorType, folded_product, shuffle

FOUR = VectorType(4)


def _add_lanes(builder: Any, left: ir.Value, right: ir.Value, pattern: tuple[int, ...]) -> ir.Value:
    """In each block of four lanes, the lanes of `pattern` plus those two further on. Those of `right` count from 16."""
    lanes = [block + lane for block in range(0, LANES, 4) for lane in pattern]
    return builder.fadd(shuffle(builder, left, right, lanes), shuffle(builder, left, right, [n + 2 for n in lanes]))


@intrinsic
def four_dots(_: Any, x: VectorType, rows: types.UniTuple) -> Any:
    """A vector of `x @ row` for each of four rows."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        a, b, c, d = (folded_product(builder, x, args[0], row) for row in cgutils.unpack_tuple(builder, args[1], 4))
        ab, cd = (_add_lanes(builder, *pair, (0, LANES, 1, LANES + 1)) for pair in ((a, b), (c, d)))
        total = _add_lanes(builder, ab, cd, (0, 1, LANES, LANES + 1))  # each block now holds a part of a, b, c and d
        for half in (8, 4):
            total = builder.fadd(total, shuffle(builder, total, total, [lane ^ half for lane in range(LANES)]))
        return cgutils.make_anonymous_struct(builder, [total])

    return FOUR(x, rows), lower


@intrinsic
def four_sum(_: Any, scales: VectorType, rows: types.UniTuple, total: VectorType) -> Any:
    """`total`, plus each of four rows times its scale."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        four, chunks = builder.extract_value(args[0], 0), cgutils.unpack_tuple(builder, args[2], len(total.lanes_used))
        for place, row in enumerate(cgutils.unpack_tuple(builder, args[1], 4)):
            scale = shuffle(builder, four, four, [lane // 4 * 4 + place for lane in range(LANES)])
            parts = (builder.fmul(scale, part, flags=FUSE) for part in cgutils.unpack_tuple(builder, row, len(chunks)))
            chunks = [builder.fadd(*pair, flags=FUSE) for pair in zip(chunks, parts, strict=True)]
        return cgutils.make_anonymous_struct(builder, chunks)

    return total(scales, rows, total), lower


@intrinsic
def four_of(_: Any, array: types.Array, start: types.Integer) -> Any:
    """`array[start : start + 4]` as a vector."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        four = builder.load(builder.bitcast(address, ir.VectorType(FLOAT, 4).as_pointer()), align=4)
        return cgutils.make_anonymous_struct(builder, [shuffle(builder, four, four, [n % 4 for n in range(LANES)])])

    return FOUR(array, start), lower


@intrinsic
def four_zeros(_: Any) -> Any:
    return FOUR(), lambda *_: ir.Constant(FOUR.llvm, None)


@intrinsic
def fits_four(_: Any, table: TableType) -> Any:
    """Whether the registers hold four of the table's rows and two more vectors, as a compile-time constant."""

    def lower(context: Any, *_: Any) -> ir.Value:
        has_avx512 = "+avx512f" in context.codegen().magic_tuple()[2]
        return ir.IntType(1)(6 * table.width <= (32 * 16 if has_avx512 else 16 * 8))

    return types.boolean(table), lower
