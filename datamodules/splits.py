"""Which rows train, validate and test. No split takes a user's only row."""

import numpy as np
import torch
from numpy import ndarray

from penchant import kernels
from penchant.datamodules.rows import Rows

TRAIN, VAL, TEST = 0, 1, 2


def assign_parts(rows: Rows, method: str, shares: dict[int, float], seed: int) -> ndarray:
    """The part of each row, among rows sorted by pair. `shares` holds a share for `VAL`, `TEST` or both."""
    random = np.random.default_rng(seed)
    if method == "random":
        opens = rows.opens_pair()
        return _random(rows.users[opens], shares, random)[opens.cumsum() - 1]
    assert rows.times is not None
    shuffled = random.permutation(len(rows))  # orders equal times
    in_time = shuffled[torch.from_numpy(rows.times[shuffled]).argsort(stable=True).numpy()]
    return (_last if method == "last" else _time)(rows.users, in_time, shares)


def _random(users: ndarray, shares: dict[int, float], random: np.random.Generator) -> ndarray:
    draws = random.random(len(users))
    parts = np.full(len(users), TRAIN, np.int8)
    edge = 0.0
    for part, share in sorted(shares.items(), reverse=True):
        parts[(edge <= draws) & (draws < edge + share)] = part
        edge += share
    starts = np.flatnonzero(np.diff(users, prepend=-1))
    parts[draws == np.maximum.reduceat(draws, starts).repeat(np.diff(starts, append=len(users)))] = TRAIN
    return parts


def _last(users: ndarray, in_time: ndarray, shares: dict[int, float]) -> ndarray:
    """Each user's latest rows test, and those before them validate: their share, and at least one."""
    indptr, [order] = kernels.group_by(
        torch.from_numpy(users[in_time]), int(users.max()) + 1, torch.from_numpy(in_time)
    )
    counts = indptr.diff().numpy()
    sizes = np.zeros((len(counts), 3), np.int64)
    for part, share in sorted(shares.items(), reverse=True):
        spare = (counts - sizes.sum(1) - 1).clip(min=0)
        sizes[:, part] = np.minimum(np.rint(share * counts).clip(min=1), spare)
    sizes[:, TRAIN] = counts - sizes.sum(1)
    parts = np.empty(len(users), np.int8)
    parts[order.numpy()] = np.tile(np.array([TRAIN, VAL, TEST], np.int8), len(counts)).repeat(sizes.ravel())
    return parts


def _time(users: ndarray, in_time: ndarray, shares: dict[int, float]) -> ndarray:
    """Global cut-offs, so no training row is later than a held-out one. A newcomer's rows are held out too."""
    val, test = (round(shares.get(part, 0) * len(users)) for part in (VAL, TEST))
    parts = np.empty(len(users), np.int8)
    parts[in_time] = np.repeat([TRAIN, VAL, TEST], [len(users) - val - test, val, test])
    return parts
