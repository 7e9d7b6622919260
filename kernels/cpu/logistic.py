"""The exponential behind every sigmoid in the kernels."""

import numpy as np
from numpy import float32

from penchant.kernels.cpu.jit import inline


@inline
def exp(x: float32) -> float32:
    """eˣ to about six digits, for x clipped to ±60. A call to libm would spill every vector register."""
    power = min(max(x, float32(-60)), float32(60)) * float32(1.442695041)
    whole = np.rint(power)
    f = power - whole
    square = f * f
    low = float32(1) + float32(0.6931471806) * f
    middle = float32(0.2402265070) + float32(0.05550410866) * f
    high = float32(0.009618129108) + float32(0.001333355815) * f + float32(0.0001540353039) * square
    scale = np.int32((np.int32(whole) + 127) << 23).view(float32)
    return scale * (low + square * (middle + square * high))  # Taylor series of 2ᶠ
