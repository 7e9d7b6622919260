"""Whether a column of values looks like counts, ratings or labels."""

import numpy as np

from penchant.datamodules.data.settings import Feedback

RATING_WORDS, COUNT_WORDS = ("rating", "star", "score"), ("count", "play", "click", "view", "quantity", "qty", "units")


def apparent_feedback(values: np.ndarray | None, name: str) -> Feedback:
    """Guess the kind of feedback from a column's values and name.

    Most counts are near their minimum, while ratings have few levels and most are high on their scale.
    """
    if values is None:
        return "implicit"
    sample = _sample(values)
    levels = np.unique(sample).tolist()
    if levels == [0, 1] and np.isin(values, levels).all():
        return "labels"
    scaled = 2 < len(levels) <= 21 and levels[-1] <= 10 and np.median(sample) > (levels[0] + levels[-1]) / 2 - 0.5
    counted = any(word in name.lower() for word in COUNT_WORDS)
    return "ratings" if len(levels) > 1 and (is_named_for_ratings(name) or (scaled and not counted)) else "implicit"


def is_named_for_ratings(name: str) -> bool:
    return any(word in name.lower() for word in RATING_WORDS)


def are_counts(values: np.ndarray | None) -> bool:
    """Whether the values have the long tail of counts: the largest is over 100, and over 20 times the median."""
    if values is None:
        return False
    sample = _sample(values)
    return bool(sample.min() >= 0 and sample.max() > max(100, 20 * np.median(sample)))


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // 10_000 + 1]
