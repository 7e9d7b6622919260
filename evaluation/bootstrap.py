"""Confidence intervals, by resampling users.

Users are assigned at random to at most `GROUPS` groups, and the groups are resampled. The groups are independent
and alike, so the interval is the same, and its cost does not grow with the data.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

GROUPS = RESAMPLES = 1000
MIN_GROUPS = 5


def groups_of(users: Tensor) -> Tensor:
    """A random group number for each entry of `users`. All entries of one user get the same number."""
    distinct, places = users.unique(return_inverse=True)
    groups = torch.randperm(len(distinct), generator=torch.Generator().manual_seed(0), device="cpu") % GROUPS
    return groups.to(users.device)[places]


@lru_cache(1)
def _draws(groups: int) -> Tensor:
    """How often each resample draws each group."""
    drawn = torch.from_numpy(np.random.default_rng(0).integers(groups, size=(RESAMPLES, groups), dtype=np.int16))
    ones = torch.ones(drawn.shape, dtype=torch.float64, device="cpu")
    return torch.zeros_like(ones).scatter_add_(1, drawn.long(), ones)


def resampled_means(totals: Tensor, counts: Tensor) -> ndarray:
    """The mean in each bootstrap resample, from each group's total and count, or nothing with too few groups.

    Two models get the same resamples, so their difference is paired.
    """
    totals, counts = totals[counts > 0].cpu(), counts[counts > 0].cpu()
    if len(counts) < MIN_GROUPS:
        return np.empty(0)
    return (_draws(len(counts)) @ totals.double() / (_draws(len(counts)) @ counts.double())).numpy()


def intervals(resamples: dict[str, ndarray]) -> dict[str, float]:
    """The 95% interval of each metric's resamples, as `<name>_low` and `<name>_high`."""
    return {
        f"{name}_{end}": float(np.quantile(values, share))
        for name, values in resamples.items()
        if len(values)
        for end, share in (("low", 0.025), ("high", 0.975))
    }
