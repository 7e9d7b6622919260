"""Whether two models differ on the same users by more than chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray
lazy from scipy.special import stdtr


class Difference(NamedTuple):
    mean: float
    standard_error: float
    groups: int

    @property
    def p_value(self) -> float:
        """Of the two-sided t-test."""
        if not self.standard_error:
            return float(not self.mean)
        return float(2 * stdtr(self.groups - 1, -abs(self.mean) / self.standard_error))


def paired_difference(first: ndarray, second: ndarray, counts: ndarray) -> Difference:
    """The difference of two models' means, with its cluster-robust standard error.

    With one value in each group, its p-value is that of the usual paired t-test.

    Args:
        first: For each group of users, the sum of one model's values.
        second: The other model's sums.
        counts: How many values each sum holds. There must be two groups or more, and none empty.

    Returns:
        The mean of `first` less that of `second`, its standard error, and the number of groups.
    """
    gaps, total, groups = first - second, counts.sum(), len(counts)
    mean = gaps.sum() / total
    variance = np.square(gaps - mean * counts).sum() * groups / (groups - 1)
    return Difference(float(mean), float(variance**0.5 / total), groups)


def averaged(differences: Sequence[Difference]) -> Difference:
    """The mean difference over several splits of one data set. They share users, so the error does not shrink."""
    means, errors, groups = zip(*differences, strict=True)
    return Difference(float(np.mean(means)), float(np.mean(errors)), min(groups))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance that any of these tests finds a difference where there is none stays below p."""
    order, corrected = np.argsort(p_values), np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()
