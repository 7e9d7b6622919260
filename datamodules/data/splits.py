"""Which rows train, validate and test. Only a split by date may hold out a user's only row."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy import ndarray

from penchant import kernels
from penchant.datamodules.data.durations import seconds_in
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings
from penchant.errors import InputError

TRAIN, VAL, TEST = 0, 1, 2
NEW_USER_TARGETS = 0.2  # the share of a held-out user's rows that is predicted from the rest

MIN_RETURNING = 200  # with fewer users in a held-out period, its metrics are mostly noise

type Numbers = dict[int, float]  # for `VAL`, `TEST` or both: a share of the rows, or a whole number for each user
type Shares = Mapping[int, float | str]  # or else a period, such as 7d


def check_split(settings: DataSettings, has_times: bool, label: str) -> None:
    method, is_period = settings.split, isinstance(settings.holdout, str)
    if is_period and (method not in (None, "time") or settings.fold is not None):
        raise InputError(f"data.holdout={settings.holdout} is a period, and so needs data.split=time.")
    if (method in ("last", "time") or is_period) and not has_times:
        remedy = "Set data.columns.time, or data.split=random."
        raise InputError(f"data.split={method or 'time'} needs times, but {label} has none. {remedy}")
    if (method == "time" or is_period) and not settings.calendar:
        raise InputError(f"data.split=time needs dates, but {label} has only an order. Set data.split=last.")
    if method in ("time", "users", "items") and not is_period and float(settings.holdout) >= 1:
        raise InputError(f"data.split={method} holds out a share. Set data.holdout to one, such as 0.1.")
    if settings.fold is None:
        return
    if method not in (None, "random", "users", "items") or None not in (settings.val_path, settings.test_path):
        raise InputError("data.fold needs data.split=random, users or items, and a part that no file gives.")
    if settings.fold >= settings.folds:
        raise InputError(f"data.fold={settings.fold} must be below data.folds={settings.folds}. Folds count from 0.")


def default_split(rows: Rows, settings: DataSettings, ranking: bool) -> str:
    """The split that is most like predicting the future, among those that leave enough to measure."""
    if rows.times is None or settings.fold is not None:
        return "random"
    if isinstance(settings.holdout, str):
        return "time"
    if ranking and settings.calendar and settings.holdout < 1 and settings.val_path is None:
        parts = _by_date(rows.times, dict.fromkeys([VAL, TEST], settings.holdout))
        first_parts = np.minimum.reduceat(parts, starts := np.flatnonzero(rows.opens_pair()))
        users = rows.users if settings.repeats else rows.users[starts]
        parts = parts if settings.repeats else first_parts
        known = np.bincount(users[parts == TRAIN], minlength=users[-1] + 1) > 0
        if all(np.count_nonzero(known[np.unique(users[parts == part])]) >= MIN_RETURNING for part in (VAL, TEST)):
            return "time"
    same_user = rows.users[1:] == rows.users[:-1]
    return "last" if np.count_nonzero(same_user & (rows.times[1:] != rows.times[:-1])) > 0.01 * len(rows) else "random"


def assign_parts(rows: Rows, method: str, shares: Shares, seed: int, fold: tuple[int, int] | None = None) -> ndarray:
    """The part of each row, among rows sorted by pair. With (fold, folds), that fold is the later part."""
    if method == "time":
        assert rows.times is not None
        return _by_date(rows.times, shares)
    numbers = {part: float(share) for part, share in shares.items()}
    if method == "last":
        return _last_baskets(rows, numbers)
    if method == "items":  # they are split as one user's pairs would be
        items, places = np.unique(rows.items, return_inverse=True)
        return _random(np.zeros_like(items), numbers, fold, np.random.default_rng(seed))[places]
    opens, deal = rows.opens_pair(), _random if method == "random" else _whole_users
    parts = deal(rows.users[opens], numbers, fold, np.random.default_rng(seed))
    return parts if opens.all() else parts[opens.cumsum() - 1]


def new_user_targets(rows: Rows, seed: int) -> ndarray:
    """A mask of the rows to predict from their users' other rows: the latest, if there are times."""
    if rows.times is not None:
        return assign_parts(rows, "last", {TEST: NEW_USER_TARGETS}, seed) == TEST
    opens = rows.opens_pair()
    order = np.random.default_rng(seed).permutation(int(opens.sum()))
    return _last(rows.users[opens], order, {TEST: NEW_USER_TARGETS})[opens.cumsum() - 1] == TEST


def _random(users: ndarray, shares: Numbers, fold: tuple[int, int] | None, random: np.random.Generator) -> ndarray:
    if fold is not None:
        # A user's pairs go to the folds in turn, so each is held out once and none is left with nothing.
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
    # A user whose rows are all held out gets back the one with the highest draw.
    opens = np.ones(len(users), bool)
    opens[1:] = users[1:] != users[:-1]
    sizes, highest = np.diff(starts := np.flatnonzero(opens), append=len(users)), np.maximum.reduceat(draws, starts)
    rows = np.flatnonzero((stranded := highest < edge).repeat(sizes))
    parts[rows[draws[rows] == highest[stranded].repeat(sizes[stranded])]] = TRAIN
    return parts


def _whole_users(users: ndarray, shares: Numbers, fold: tuple[int, int] | None, random: np.random.Generator) -> ndarray:
    """Users with at least two pairs are split as one user's pairs would be."""
    counts = np.bincount(users)
    parts = np.full(len(counts), TRAIN, np.int8)
    if eligible := np.count_nonzero(counts > 1):
        parts[counts > 1] = _random(np.zeros(eligible, np.int32), shares, fold, random)
    return parts[users]


def _last(users: ndarray, in_time: ndarray, shares: Numbers) -> ndarray:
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


def _last_baskets(rows: Rows, shares: Numbers) -> ndarray:
    """As `_last`, where a user's rows with one time are a basket, and stay together."""
    assert rows.times is not None
    in_time = torch.from_numpy(rows.times).argsort(stable=True)
    users = torch.from_numpy(rows.users)
    order = kernels.group_by(users[in_time], int(users.max()) + 1, in_time)[1][0].numpy()
    times, opens = rows.times[order], np.ones(len(rows), bool)
    opens[1:] = (times[1:] != times[:-1]) | (rows.users[1:] != rows.users[:-1])
    owners, parts = rows.users[opens], np.empty(len(rows), np.int8)
    parts[order] = _last(owners, np.arange(len(owners)), shares)[opens.cumsum() - 1]
    return parts


def _by_date(times: ndarray, shares: Shares) -> ndarray:
    """The same cut-offs for everyone, so no training row is as late as a held-out one."""
    parts, end, held = np.full(len(times), TRAIN, np.int8), times.max(), 0
    for share in (shares[part] for part in sorted(shares, reverse=True)):
        if isinstance(share, str):
            end -= seconds_in(share)
        else:
            held += round(share * len(times))
            end = np.partition(times, -held - 1)[-held - 1]
        parts += times > end
    return np.array([TRAIN, *sorted(shares)], np.int8)[parts]
