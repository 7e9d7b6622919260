"""What a recorded value says: whether it is a positive, and how far `ials` trusts it.

The formulas take tensors and NumPy arrays alike. `settings` are those of `ials`.
"""

from collections.abc import Callable
from typing import Any

Array = Any


def is_positive(values: Array, min_value: float | None) -> Array:
    return values >= min_value if min_value is not None and min_value > 0 else values > 0


def extra_confidence(values: Array, min_value: float | None, settings: Any, log1p: Callable) -> Array:
    """c − 1, before `rarity`. A value that is neither a positive nor below 0 is no evidence."""
    strength = abs(values) * (is_positive(values, min_value) | (values < 0))
    return settings.alpha * (log1p(strength / settings.epsilon) if settings.confidence == "log" else strength)


def rarity(item_counts: Array, settings: Any) -> Array:
    """Each item's multiplier of c − 1. Its mean over the interactions is 1."""
    unscaled = item_counts.clip(min=1) ** -settings.popularity_damping
    return unscaled * item_counts.sum() / (unscaled @ item_counts)


def ridge(extra_sums: Array, columns: int, settings: Any) -> Array:
    """A row's λ, from its Σ (c − 1)."""
    return settings.regularization * (1 + extra_sums / columns) ** settings.frequency_scaling
