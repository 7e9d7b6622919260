"""What `similar` compares."""

from typing import Any

NOISE = 1e-6  # a vector this much shorter than the longest has shrunk to rounding, and has no direction


def directions(factors: Any) -> Any:
    """Unit vectors, of a tensor or a NumPy array."""
    norms = (factors * factors).sum(1)[:, None] ** 0.5
    return factors * ((norms > NOISE * norms.max()) / norms.clip(min=1e-30))
