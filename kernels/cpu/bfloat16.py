"""A table's copy in bfloat16, whose rows are gathered with half the memory traffic and summed in float32."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import kernel
from penchant.kernels.cpu.simd import LANES, Table
from penchant.kernels.cpu.threads import even_spans, in_parallel
from penchant.kernels.memory import new_table

HALF_UP, HIGH_HALF, SIGN = np.uint32(0x8000), np.uint32(0xFFFF0000), np.uint32(0x80000000)
TINY = np.float32(2.0**-60).view(np.int32)  # a high 0 would be a subnormal number, which is slow to multiply


def as_bfloat16(table: Tensor) -> Table:
    """A copy from which kernels can read whole rows.

    Each 32-bit word holds two values that are 16 columns apart. A shift restores the low one. The high one is the whole
    word read as a float, and is rounded with the low one's bits in place.
    """
    rows, width = table.shape
    packed = new_table(rows, LANES * -(-width // (2 * LANES)))
    source, words = (each.detach().numpy().view(np.uint32) for each in (table, packed))
    in_parallel(lambda span: _pack(source, words, *span), even_spans(rows))
    return Table(packed, bfloat16_width=width)


@kernel
def _pack(source: ndarray, words: ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        for chunk in range(0, words.shape[1], LANES):
            high, low, target = source[row, 2 * chunk :], source[row, 2 * chunk + LANES :], words[row, chunk:]
            for lane in range(np.uint64(min(len(low), LANES))):
                target[lane] = np.uint32(low[lane] + HALF_UP) >> np.uint32(16)
            for lane in range(np.uint64(min(len(high), LANES))):
                size = max(np.int32((high[lane] & ~SIGN) + HALF_UP - target[lane]), TINY)
                target[lane] |= high[lane] & SIGN | np.uint32(size) & HIGH_HALF
