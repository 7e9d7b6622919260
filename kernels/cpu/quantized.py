"""Inner products of vectors quantized to 16-bit integers, with a bound on their error. x86 does twice as many a cycle.

Every vector is scaled to the same norm. A word is 32 bits that hold two neighbouring factors, stored as a float32.
A panel holds the words of sixteen items, and a stretch is four panels.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray

from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.simd import (
    CHUNK,
    INT,
    LANES,
    Table,
    Vector,
    VectorType,
    chunks_of,
    lanes_reaching,
    prefetch,
    shuffle,
    zeros,
)

TILE = 6  # queries scored at once: with one panel of sixteen items they fill AVX2's registers
STRETCH = 4 * LANES  # items: one bit each in a mask
LENGTH = 32767.0
INTEGERS, SHORTS = ir.VectorType(INT, LANES), ir.VectorType(ir.IntType(16), 2 * LANES)


@inline
def encode(vector: ndarray, norm: np.float32, words: ndarray) -> None:
    scale = LENGTH / norm if norm > 0 else 0.0
    for n in range(len(words)):
        first = np.int32(np.rint(scale * vector[2 * n]))
        second = np.int32(np.rint(scale * vector[2 * n + 1]) if 2 * n + 1 < len(vector) else 0)
        words[n] = np.int32(second << 16 | first & 0xFFFF).view(np.float32)


@kernel
def pack(vectors: ndarray, norms: ndarray, items: ndarray, panels: ndarray) -> None:
    """Quantize the vectors of `items` into `panels`."""
    for position, item in enumerate(items):
        later = np.int64(items[min(position + 8, len(items) - 1)]) * vectors.shape[1]
        for f in range(0, vectors.shape[1], LANES):
            prefetch(vectors, later + f)
        encode(vectors[item], norms[item], panels[position // LANES, :, position % LANES])


@inline
def threshold(score: float, norm: float) -> float:
    """Convert the score that a query must reach to the units of `find_candidates`."""
    return score * LENGTH**2 / norm if norm > 0 else -np.inf


@inline
def find_candidates(queries: ndarray, needs: ndarray, panels: Table, norms: Table, first: int, masks: ndarray) -> None:
    """For each query of a tile, set a bit for each item of the stretch at `first` whose score may reach `needs`."""
    words = queries.shape[1]
    error = np.float32(LENGTH * np.sqrt(2 * words) + 2 * words * (0.25 + LENGTH**2 * 2.0**-22))  # both roundings
    for slot in range(TILE):
        masks[slot] = 0
    for lane in range(0, STRETCH, LANES):
        panel = (first + lane) // LANES
        a = b = c = d = e = f = zeros(panels)
        for n in range(words):
            column = panels[panel * words + n]
            a, b = _add_products(a, column, queries[0, n]), _add_products(b, column, queries[1, n])
            c, d = _add_products(c, column, queries[2, n]), _add_products(d, column, queries[3, n])
            e, f = _add_products(e, column, queries[4, n]), _add_products(f, column, queries[5, n])
        scale, shift = norms[panel], np.uint64(lane)
        masks[0] |= _reaching(a, error, scale, needs[0]) << shift
        masks[1] |= _reaching(b, error, scale, needs[1]) << shift
        masks[2] |= _reaching(c, error, scale, needs[2]) << shift
        masks[3] |= _reaching(d, error, scale, needs[3]) << shift
        masks[4] |= _reaching(e, error, scale, needs[4]) << shift
        masks[5] |= _reaching(f, error, scale, needs[5]) << shift


@inline
def _reaching(sums: Vector, error: np.float32, norms: Vector, wanted: np.float32) -> np.uint64:
    return lanes_reaching(_as_floats(sums) * norms + error * norms, wanted)


@intrinsic
def _add_products(_: Any, sums: VectorType, words: VectorType, other: Any) -> Any:
    """Adds to each lane, as an integer, its word's two products with the other word."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        [total], *sides = (chunks_of(context, builder, args[n], signature.args[n], sums) for n in range(3))
        wide = ir.VectorType(INT, 2 * LANES)
        products = builder.mul(*(builder.sext(builder.bitcast(side, SHORTS), wide) for [side] in sides))
        pairs = builder.add(*(shuffle(builder, products, products, range(first, 2 * LANES, 2)) for first in (0, 1)))
        total = builder.add(builder.bitcast(total, INTEGERS), pairs)
        return cgutils.make_anonymous_struct(builder, [builder.bitcast(total, CHUNK)])

    return sums(sums, words, types.float32), lower


@intrinsic
def _as_floats(_: Any, sums: VectorType) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        integers = builder.bitcast(builder.extract_value(args[0], 0), INTEGERS)
        return cgutils.make_anonymous_struct(builder, [builder.sitofp(integers, CHUNK)])

    return sums(sums), lower
