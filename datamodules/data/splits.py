"""Which rows train, validate and test. Only global cut-offs may take a user's only row."""

import numpy as np
import torch
from numpy import ndarray

from penchant import kernels
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings
from penchant.errors import InputError

TRAIN, VAL, TEST = 0, 1, 2
NEWCOMER_TARGETS = 0.2  # the share of a held-out user's rows that is predicted from the rest

Shares = dict[int, float]  # for `VAL`, `TEST` or both: a share of the rows, or a whole number for each user


def check_split(settings: DataSettings, method: str, has_times: bool, label: str) -> None:
    if method in ("last", "time") and not has_times:
        remedy = "Set data.columns.time, or data.split=random."
        raise InputError(f"data.split={method} needs times, but {label} has none. {remedy}")
    if method in ("time", "users") and settings.holdout >= 1:
        raise InputError(f"data.split={method} holds out a share. Set data.holdout to one, such as 0.1.")
    if settings.fold is None:
        return
    if method not in ("random", "users") or None not in (settings.val_path, settings.test_path):
        raise InputError("data.fold needs data.split=random or users, and a part that no file gives.")
    if settings.fold >= settings.folds:
        raise InputError(f"data.fold={settings.fold} must be below data.folds={settings.folds}. Folds count from 0.")


def assign_parts(rows: Rows, method: str, shares: Shares, seed: int, fold: tuple[int, int] | None = None) -> ndarray:
    """The part of each row, among rows sorted by pair. With (fold, folds), that fold is the later part."""
    random = np.random.default_rng(seed)
    if method in ("random", "users"):
        opens = rows.opens_pair()
        parts = (_random if method == "random" else _whole_users)(rows.users[opens], shares, fold, random)
        return parts if opens.all() else parts[opens.cumsum() - 1]
    assert rows.times is not None
    shuffled = random.permutation(len(rows))  # orders equal times
    in_time = shuffled[torch.from_numpy(rows.times[shuffled]).argsort(stable=True).numpy()]
    return (_last if method == "last" else _time)(rows.users, in_time, shares)


def new_user_targets(rows: Rows, seed: int) -> ndarray:
    """A mask of the rows to predict from their users' other rows: the latest, if there are times."""
    if rows.times is not None:
        return assign_parts(rows, "last", {TEST: NEWCOMER_TARGETS}, seed) == TEST
    opens = rows.opens_pair()
    order = np.random.default_rng(seed).permutation(int(opens.sum()))
    return _last(rows.users[opens], order, {TEST: NEWCOMER_TARGETS})[opens.cumsum() - 1] == TEST


def _random(users: ndarray, shares: Shares, fold: tuple[int, int] | None, random: np.random.Generator) -> ndarray:
    if fold is not None:
        # A user's pairs are dealt round the folds, so each is held out once and none is left with nothing.
        turns = np.lexsort((random.random(len(users)), users)).argsort()
        held = (turns % fold[1] == fold[0]) & (np.bincount(users)[users] > 1)
        parts = np.full(len(users), max(shares), np.int8)
        parts[~held] = _random(users[~held], {part: shares[part] for part in sorted(shares)[:-1]}, None, random)
        return parts
    if max(shares.values(), default=0) >= 1:
        return _last(users, random.permutation(len(users)), shares)
    draws = random.random(len(users))
    parts = np.full(len(users), TRAIN, np.int8)
    edge = 0.0
    for part, share in sorted(shares.items(), reverse=True):
        parts[(edge <= draws) & (draws < edge + share)] = part
        edge += share
    starts = np.flatnonzero(np.diff(users, prepend=-1))
    parts[draws == np.maximum.reduceat(draws, starts).repeat(np.diff(starts, append=len(users)))] = TRAIN
    return parts


def _whole_users(users: ndarray, shares: Shares, fold: tuple[int, int] | None, random: np.random.Generator) -> ndarray:
    """Users with at least two pairs are split as one user's pairs would be."""
    counts = np.bincount(users)
    parts = np.full(len(counts), TRAIN, np.int8)
    if eligible := np.count_nonzero(counts > 1):
        parts[counts > 1] = _random(np.zeros(eligible, np.int32), shares, fold, random)
    return parts[users]


def _last(users: ndarray, in_time: ndarray, shares: Shares) -> ndarray:
    """Each user's latest rows test, and those before them validate: their share, and at least one."""
    indptr, [order] = kernels.group_by(
        torch.from_numpy(users[in_time]), int(users.max()) + 1, torch.from_numpy(in_time)
    )
    counts = indptr.diff().numpy()
    sizes = np.zeros((len(counts), 3), np.int64)
    for part, share in sorted(shares.items(), reverse=True):
        spare = (counts - sizes.sum(1) - 1).clip(min=0)
        sizes[:, part] = np.minimum(share if share >= 1 else np.rint(share * counts).clip(min=1), spare)
    sizes[:, TRAIN] = counts - sizes.sum(1)
    parts = np.empty(len(users), np.int8)
    parts[order.numpy()] = np.tile(np.array([TRAIN, VAL, TEST], np.int8), len(counts)).repeat(sizes.ravel())
    return parts


def _time(users: ndarray, in_time: ndarray, shares: Shares) -> ndarray:
    """Global cut-offs, so no training row is later than a held-out one. A newcomer's rows are held out too."""
    val, test = (round(shares.get(part, 0) * len(users)) for part in (VAL, TEST))
    parts = np.empty(len(users), np.int8)
    parts[in_time] = np.repeat([TRAIN, VAL, TEST], [len(users) - val - test, val, test])
    return parts
