"""Small questions to an `ials` or `bpr` file, answered in NumPy in less time than torch takes to import.

Each verb gives what `Recommender`'s does, and the tests hold it to that.
"""

from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from penchant.datamodules.data import confidence
from penchant.evaluation import attribution
from penchant.evaluation.directions import directions
from penchant.serving.arguments import checked_k, eligible, item_number, subject, user_number
from penchant.serving.tables import Tables
from penchant.storage.stored import Stored, opened

MODELS = "ials", "bpr"
MAX_SCORES = 20_000_000  # past this, the kernel repays its imports
PAIRS_AT_ONCE = 2**12


def answer(path: Path, verb: str, **question: Any) -> pd.DataFrame | None:
    """None if the question needs the whole model."""
    with opened(path, "numpy") as stored:
        return getattr(Shortcut(stored), verb)(**question) if stored.about["model"] in MODELS else None


class Shortcut:
    def __init__(self, stored: Stored) -> None:
        self.stored, self.tables = stored, Tables(*stored.labels(), ranking=True)
        self.users, self.items, self.min_value = (
            self.tables.users,
            self.tables.items,
            stored.about["reading"]["min_value"],
        )
        self.user_factors, self.item_factors = stored["weights.user_factors"], stored["weights.item_factors"]
        self.indptr, width = stored["history.indptr"], stored.settings["factors"]
        if (self.user_factors.shape, self.item_factors.shape) != ((len(self.users), width), (len(self.items), width)):
            raise ValueError("the factors have the wrong shape")
        self.user_counts, [entries] = np.diff(self.indptr), stored.file.get_slice("history.indices").get_shape()
        is_whole = len(self.user_counts) == len(self.users) and self.indptr[[0, -1]].tolist() == [0, entries]
        if not is_whole or self.user_counts.min() < 0:
            raise ValueError("the history is out of bounds")

    def _history(self, user: int) -> tuple[ndarray, ndarray]:
        """The items and their values. The rest of the history stays on disk."""
        entries = slice(*self.indptr[user : user + 2].tolist())
        items, values = (self.stored.file.get_slice(name)[entries] for name in ("history.indices", "history.values"))
        if not 0 <= items.min() <= items.max() < len(self.items):
            raise ValueError("the history is out of bounds")
        return items, values

    def _has_rows(self, users: ndarray) -> ndarray:
        return self.indptr[users + 1] > self.indptr[users]

    def _counts(self, entries: Any = slice(None)) -> ndarray:
        return np.bincount(self.stored["history.indices"][entries], minlength=len(self.items)).astype(np.float32)

    @cached_property
    def _popularity(self) -> ndarray:
        return self._counts(confidence.is_positive(self.stored["history.values"], self.min_value))

    def recommend(self, users: list[str], k: int, allow: Any, deny: Any, exclude_seen: bool) -> pd.DataFrame | None:
        if len(users) > max(MAX_SCORES // len(self.items), 1):
            return None
        k, numbers, allowed = checked_k(k, len(self.items)), self.users.find(users), eligible(self.tables, allow, deny)
        items, scores = np.full((len(users), k), -1, np.int32), np.zeros((len(users), k), np.float32)
        for row, (user, is_known) in enumerate(zip(numbers, known := self._has_rows(numbers), strict=True)):
            offered = np.ones(len(self.items), bool) if allowed is None else allowed.copy()
            if is_known and exclude_seen:
                offered[self._history(user)[0]] = False
            every = _products(self.item_factors, self.user_factors[user]) if is_known else self._popularity
            best = _best(every, offered, k)
            items[row, : len(best)], scores[row, : len(best)] = best, every[best]
        return self.tables.lists(pd.Series(users), items, scores, known)

    def predict(self, pairs: Path) -> pd.DataFrame:
        from penchant.datamodules.reading.queries import read_queries  # the other verbs read no table

        asked = read_queries(pairs, self.stored.reading)
        rows = asked.rows.renumbered(self.users.find(asked.users.values), self.items.find(asked.items.values))
        scores, known = np.empty(len(rows), np.float32), self._has_rows(rows.users)
        for start in range(0, len(rows), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            scores[part] = _products(self.item_factors[rows.items[part]], self.user_factors[rows.users[part]])
        if not known.all():
            scores[~known] = self._popularity[rows.items[~known]]
        scores[rows.items < 0] = np.nan
        return self.tables.pairs(asked, scores, known, rows.items >= 0)

    def similar(self, item: str | None, k: int, user: str | None) -> pd.DataFrame:
        side, number, size = subject(self.tables, user, item, self.indptr)
        unit = directions(self.user_factors if side == "user" else self.item_factors)
        trained = (self.user_counts if side == "user" else self._counts()) > 0
        trained[number], cosines = False, _products(unit, unit[number])
        best = _best(cosines, trained, checked_k(k, size))
        return self.tables.neighbors(side, best, cosines[best])

    def explain(self, user: str, item: str) -> pd.DataFrame:
        number, factors = user_number(self.users, user, self.indptr), self.item_factors
        (items, values), pair = (
            self._history(number),
            (self.user_factors[number], factors[item_number(self.tables, item)]),
        )
        liked, settings = confidence.is_positive(values, self.min_value), SimpleNamespace(**self.stored.settings)
        if self.stored.about["model"] == "bpr":
            average = self.user_factors.mean(0, np.float64)
            return self.tables.parts(attribution.by_ridge_fit(*pair, items[liked], factors[items[liked]], average))
        weights = confidence.extra_confidence(values, self.min_value, settings, np.log1p)
        weights *= confidence.rarity(self._counts(), settings)[items]
        prior = factors.T @ factors + confidence.ridge(weights.sum(), len(factors), settings) * np.eye(factors.shape[1])
        return self.tables.parts(
            attribution.by_least_squares(*pair, items, factors[items], prior, weights, liked * (1 + weights))
        )


def _products(rows: ndarray, others: ndarray) -> ndarray:
    """Unlike BLAS, this rounds equal rows alike, so that they tie."""
    return np.einsum("...f,...f->...", rows, others)


def _best(scores: ndarray, offered: ndarray, k: int) -> ndarray:
    """The lower number comes first in a tie."""
    numbers = np.flatnonzero(offered & ~np.isnan(scores))
    if len(numbers) > k:
        numbers = numbers[scores[numbers] >= np.partition(scores[numbers], -k)[-k]]
    return numbers[np.argsort(-scores[numbers], stable=True)[:k]]
