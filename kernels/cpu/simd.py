"""Factor rows as SIMD values, so that a kernel reads like its formula and still runs in registers.

Inside a kernel, `table[row]` is a `Vector` with `+ - * /` and `@`, and `table[row, column]` is a float.
The width is part of the Numba type: each factor count compiles once, fully unrolled, and is cached.
"""

import operator
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, type_callable, unbox

LANES = 16  # one cache line: an AVX-512 register, two of AVX2 or four of NEON
FLOAT, INT = ir.FloatType(), ir.IntType(32)
CHUNK = ir.VectorType(FLOAT, LANES)
FUSE = ("contract",)

Vector = Any  # exists only inside compiled code


class Table:
    """A float32 tensor, which kernels see as rows of its last dimension.

    With `bfloat16_width`, the tensor holds rows of that width which `as_bfloat16` has packed.
    """

    def __init__(self, tensor: torch.Tensor, bfloat16_width: int | None = None) -> None:
        if tensor.dtype != torch.float32 or not tensor.is_contiguous() or not tensor.is_cpu:
            raise TypeError("A table must be a contiguous float32 tensor on the CPU.")
        self.tensor = tensor
        self.address = tensor.data_ptr()
        self._numba_type_ = _table_type(
            bfloat16_width or tensor.shape[-1], tensor.shape[-1], bfloat16_width is not None
        )

    def __getitem__(self, index: Any) -> Vector:
        raise TypeError("Tables are indexed inside kernels only.")

    def __setitem__(self, index: Any, value: Vector) -> None:
        raise TypeError("Tables are indexed inside kernels only.")


class TableType(types.Type):
    def __init__(self, width: int, stride: int, is_bfloat16: bool) -> None:
        self.width, self.stride, self.is_bfloat16 = width, stride, is_bfloat16
        super().__init__(f"{'BFloat16Table' if is_bfloat16 else 'Table'}{width}")


class VectorType(types.Type):
    """A row in chunks of `LANES` floats. Lanes past the width hold anything, and are never stored or summed."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.lanes_used = [min(LANES, width - start) for start in range(0, width, LANES)]
        self.llvm = ir.LiteralStructType([CHUNK] * len(self.lanes_used))
        super().__init__(f"Vector{width}")


_table_type = cache(TableType)
register_model(TableType)(lambda manager, table: models.PrimitiveModel(manager, table, FLOAT.as_pointer()))
register_model(VectorType)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm))


@unbox(TableType)
def _unbox_table(_: TableType, table: ir.Value, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(table, "address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(c.builder.bitcast(pointer, FLOAT.as_pointer()))


def shuffle(builder: Any, left: ir.Value, right: ir.Value, lanes: Any) -> ir.Value:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(INT, len(lanes)), list(lanes)))


def _zero_padded(builder: Any, chunk: ir.Value, used: int) -> ir.Value:
    lanes = [lane if lane < used else chunk.type.count for lane in range(LANES)]
    return shuffle(builder, chunk, ir.Constant(chunk.type, None), lanes)


def chunks_of(context: Any, builder: Any, value: ir.Value, kind: Any, vector: VectorType) -> list[ir.Value]:
    """The chunks of a vector, or of a scalar repeated to the same width."""
    count = len(vector.lanes_used)
    if isinstance(kind, VectorType):
        return cgutils.unpack_tuple(builder, value, count)
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(CHUNK, None), scalar, INT(0))
    return [shuffle(builder, first, first, [0] * LANES)] * count


def _cell(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
    """The address of `table[row]` or `table[row, column]`. Offsets are 64-bit."""
    table, kind = signature.args[:2]
    parts = zip(cgutils.unpack_tuple(builder, args[1]), kind, strict=True) if _is_cell(kind) else [(args[1], kind)]
    row, *column = (context.cast(builder, value, part, types.int64) for value, part in parts)
    return builder.gep(args[0], [reduce(builder.add, column, builder.mul(row, row.type(table.stride)))])


def _is_cell(index: Any) -> bool:
    return isinstance(index, types.BaseTuple)


def _chunk_addresses(context: Any, builder: Any, signature: Any, args: Any) -> list[tuple[ir.Value, int]]:
    start = _cell(context, builder, signature, args)
    return [
        (builder.bitcast(builder.gep(start, [INT(n * LANES)]), ir.VectorType(FLOAT, used).as_pointer()), used)
        for n, used in enumerate(VectorType(signature.args[0].stride).lanes_used)
    ]


@type_callable(operator.getitem)
def _type_load(_: Any) -> Callable:
    def typer(table: Any, index: Any) -> Any:
        if isinstance(table, TableType):
            return types.float32 if _is_cell(index) else VectorType(table.width)

    return typer


@type_callable(operator.setitem)
def _type_store(_: Any) -> Callable:
    def typer(table: Any, index: Any, value: Any) -> Any:
        if isinstance(table, TableType) and (_is_cell(index) or value == VectorType(table.width)):
            return types.none

    return typer


@lower_builtin(operator.getitem, TableType, types.Any)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
    if _is_cell(signature.args[1]):
        return builder.load(_cell(context, builder, signature, args))
    addresses = _chunk_addresses(context, builder, signature, args)
    chunks = [_zero_padded(builder, builder.load(address, align=4), used) for address, used in addresses]
    if signature.args[0].is_bfloat16:
        chunks = [half for chunk in chunks for half in _unpack_bfloat16(builder, chunk)]
    return cgutils.make_anonymous_struct(builder, chunks[: len(signature.return_type.lanes_used)])


def _unpack_bfloat16(builder: Any, chunk: ir.Value) -> list[ir.Value]:
    words = builder.bitcast(chunk, kind := ir.VectorType(INT, LANES))
    return [chunk, builder.bitcast(builder.shl(words, kind([16] * LANES)), CHUNK)]


@lower_builtin(operator.setitem, TableType, types.Any, types.Any)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    if _is_cell(signature.args[1]):
        value = context.cast(builder, args[2], signature.args[2], types.float32)
        builder.store(value, _cell(context, builder, signature, args))
        return
    for n, (address, used) in enumerate(_chunk_addresses(context, builder, signature, args)):
        chunk = builder.extract_value(args[2], n)
        builder.store(shuffle(builder, chunk, chunk, range(used)), address, align=4)


def _define_arithmetic(operation: Callable, instruction: str) -> None:
    @type_callable(operation)
    def _type(_: Any) -> Callable:
        def typer(left: Any, right: Any) -> Any:
            vectors = {kind for kind in (left, right) if not isinstance(kind, types.Number)}
            if len(vectors) == 1 and isinstance(vector := vectors.pop(), VectorType):
                return vector

        return typer

    @lower_builtin(operation, VectorType, VectorType)
    @lower_builtin(operation, VectorType, types.Number)
    @lower_builtin(operation, types.Number, VectorType)
    def _lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        left, right = (chunks_of(context, builder, args[n], signature.args[n], signature.return_type) for n in (0, 1))
        chunks = [getattr(builder, instruction)(a, b, flags=FUSE) for a, b in zip(left, right, strict=True)]
        return cgutils.make_anonymous_struct(builder, chunks)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


@type_callable(operator.matmul)
def _type_dot(_: Any) -> Callable:
    return lambda left, right: types.float32 if isinstance(left, VectorType) and left == right else None


def folded_product(builder: Any, vector: VectorType, *sides: ir.Value) -> ir.Value:
    """The sum of the products of two vectors' chunks."""
    products = [
        builder.fmul(*(_zero_padded(builder, builder.extract_value(side, n), used) for side in sides), flags=FUSE)
        for n, used in enumerate(vector.lanes_used)
    ]
    return reduce(lambda a, b: builder.fadd(a, b, flags=FUSE), products)


@lower_builtin(operator.matmul, VectorType, VectorType)
def _dot(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
    total = folded_product(builder, signature.args[0], *args)
    while (half := total.type.count // 2) > 0:
        total = builder.fadd(*(shuffle(builder, total, total, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(total, INT(0))


@intrinsic
def zeros(_: Any, table: TableType) -> Any:
    """A vector of zeros, as wide as the table."""
    vector = VectorType(table.width)
    return vector(table), lambda *_: ir.Constant(vector.llvm, None)


@intrinsic
def width(_: Any, table: TableType) -> Any:
    """The table's column count, as a compile-time constant."""
    return types.int64(table), lambda *_: ir.IntType(64)(table.width)


@intrinsic
def address_of(_: Any, table: TableType, row: types.Integer) -> Any:
    """Where a row is in memory, so that rows of several tables can be listed in one array."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        return builder.ptrtoint(_cell(context, builder, signature, args), ir.IntType(64))

    return types.int64(table, row), lower


@intrinsic
def table_at(_: Any, like: TableType, address: types.Integer) -> Any:
    """A table of the same width whose first row is at an address."""
    return like(like, address), lambda _, builder, __, args: builder.inttoptr(args[1], FLOAT.as_pointer())


@intrinsic
def lanes_reaching(_: Any, vector: VectorType, threshold: Any) -> Any:
    """A bit for each element that is at least the threshold, of a vector of exactly one chunk."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        [chunk], [limit] = (chunks_of(context, builder, args[n], signature.args[n], vector) for n in (0, 1))
        mask = builder.bitcast(builder.fcmp_ordered(">=", chunk, limit), ir.IntType(LANES))
        return builder.zext(mask, ir.IntType(64))

    return types.uint64(vector, threshold), lower


def _define_prefetch(to_write: bool) -> Any:
    def typer(_: Any, source: Any, position: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
            if isinstance(source, TableType):  # the hardware fetches the rest of a long row
                addresses = [address for address, _ in _chunk_addresses(context, builder, signature, args)[:16]]
            else:
                addresses = [builder.gep(context.make_array(source)(context, builder, args[0]).data, [args[1]])]
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            for address in addresses:
                builder.call(
                    function, [builder.bitcast(address, cgutils.voidptr_t), INT(int(to_write)), INT(3), INT(1)]
                )

        return types.none(source, position), lower

    return intrinsic(typer)


# Each starts loading a table's row or an array's element. Kernels are bound by gathers, so this hides most waits.
prefetch = _define_prefetch(to_write=False)
claim = _define_prefetch(to_write=True)  # for a row that will be written: takes its cache line from other cores


@intrinsic
def mix(_: Any, a: TableType, i: Any, keep_a: Any, push_a: Any, b: TableType, j: Any, keep_b: Any, push_b: Any) -> Any:
    """a[i], b[j] = keep_a·a[i] + push_a·b[j], keep_b·b[j] + push_b·a[i], a chunk at a time to spare registers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sides = [_chunk_addresses(context, builder, types.none(*signature.args[n : n + 2]), args[n:]) for n in (0, 4)]
        rates = [chunks_of(context, builder, args[n], signature.args[n], VectorType(1))[0] for n in (2, 3, 6, 7)]
        for (first, used), (second, _) in zip(*sides, strict=True):
            x, y = builder.load(first, align=4), builder.load(second, align=4)
            for address, own, other, pair in ((first, x, y, rates[:2]), (second, y, x, rates[2:])):
                keep, push = (shuffle(builder, rate, rate, range(used)) for rate in pair)
                parts = builder.fmul(keep, own, flags=FUSE), builder.fmul(push, other, flags=FUSE)
                builder.store(builder.fadd(*parts, flags=FUSE), address, align=4)

    return types.none(a, i, keep_a, push_a, b, j, keep_b, push_b), lower
