"""`explain` and fold-in where they are a few lines of algebra, so that they need no torch.

They share the formulas in `confidence` and `attribution` with the models, and the tests hold them to the modules.
"""

from functools import cached_property
from types import SimpleNamespace

import numpy as np
from numpy import ndarray

from penchant.datamodules.data import confidence
from penchant.datamodules.data.rows import Rows
from penchant.evaluation.attribution import Parts, by_least_squares, by_ridge_fit
from penchant.storage.stored import Stored


class RidgeFit:
    """For a plain factor model, such as `bpr`. A history is one user's sorted items and their values."""

    def __init__(self, stored: Stored) -> None:
        self.stored, self.min_value = stored, stored.about["reading"]["min_value"]
        self.recency = Recency(stored) if stored.about["serving"]["recency"] else None
        prefix = "own_" if self.recency else ""
        self.users, self.items = (stored.serving_array(f"{prefix}{side}_vectors") for side in ("user", "item"))

    def explain(self, user: int, item: int) -> Parts:
        arrays = self.stored.arrays
        entries = slice(*arrays["history.indptr"][user : user + 2])
        history, values = arrays["history.indices"][entries], arrays["history.values"][entries]
        parts = self._parts(self.users[user], self.items[item], history, values)
        return self.recency.explain(parts, self.users[user], item, history, entries) if self.recency else parts

    @cached_property
    def _average_user(self) -> ndarray:
        return self.users.mean(0, np.float64)

    def _parts(self, user: ndarray, item: ndarray, history: ndarray, values: ndarray) -> Parts:
        positives = history[confidence.is_positive(values, self.min_value)]
        return by_ridge_fit(user, item, positives, self.items[positives], self._average_user)


class LeastSquares(RidgeFit):
    """For `ials`, where a user's vector p solves (prior + Σ weight·q qᵀ) p = Σ target·q over their history."""

    @cached_property
    def _settings(self) -> SimpleNamespace:
        return SimpleNamespace(**self.stored.settings)

    @cached_property
    def _gramian(self) -> ndarray:
        untrained = self.items[self.stored.serving_array("item_counts") == 0]
        return self.items.T @ self.items - untrained.T @ untrained

    @cached_property
    def _rarity(self) -> ndarray:
        return confidence.rarity(self.stored.serving_array("item_counts").astype(np.float32), self._settings)

    def _system(self, history: ndarray, values: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        """The prior, the weights and the targets."""
        weights = confidence.extra_confidence(values, self.min_value, self._settings, np.log1p) * self._rarity[history]
        ridge = confidence.ridge(weights.sum(), len(self.items), self._settings)
        targets = confidence.is_positive(values, self.min_value) * (1 + weights)
        return self._gramian + ridge * np.eye(len(self._gramian)), weights, targets

    def _parts(self, user: ndarray, item: ndarray, history: ndarray, values: ndarray) -> Parts:
        return by_least_squares(user, item, history, self.items[history], *self._system(history, values))

    def fold_in(self, pairs: Rows, events: Rows) -> ndarray:
        """A new user's vector, from their merged rows and from the same rows before merging."""
        assert pairs.values is not None
        (prior, weights, targets), vectors = self._system(pairs.items, pairs.values), self.items[pairs.items]
        user = np.linalg.solve(prior + vectors.T @ (weights[:, None] * vectors), targets @ vectors)
        return self.recency.adjusted(user, pairs, events) if self.recency else user


class Recency:
    """`penchant.models.base.recency.TimedVectors`, for one user, as of the end of the data."""

    def __init__(self, stored: Stored) -> None:
        about, self.array = stored.about["serving"]["recency"], stored.serving_array
        self.half_life, self.share, self.has_trend = about["half_life"], about["share"], about["has_trend"]
        self.items, self.stored = self.array("own_item_vectors"), stored

    def _recent(self, user: ndarray, history: ndarray, weights: ndarray) -> ndarray:
        """Each history item's part of the user's recent vector, which is as long as their own."""
        parts = weights[:, None] * self.items[history] @ self.array("inverse_gramian")
        return parts * (np.linalg.norm(user) / max(float(np.linalg.norm(parts.sum(0))), 1e-30))

    def explain(self, own: Parts, user: ndarray, item: int, history: ndarray, entries: slice) -> Parts:
        parts = {name: (1 - self.share) * part for name, part in own.items()}
        if self.half_life:
            weights = self.array("history_weights")[entries]
            shares = self.share * self._recent(user, history, weights) @ self.items[item]
            for other, share in zip(history[weights > 0].tolist(), shares[weights > 0].tolist(), strict=True):
                parts[other] = parts.get(other, 0) + share
        gain = sum(parts.values()) * (self.array("trend_scales")[item] - 1) + self.array("trend_bonuses")[item]
        return parts | {"trend": float(gain)} if self.has_trend else parts

    def adjusted(self, user: ndarray, pairs: Rows, events: Rows) -> ndarray:
        """A new user's own vector, moved towards their recent one, with a 1 for the trend's column if there is one."""
        if self.half_life:
            recent = self._recent(user, pairs.items, self._faded_counts(pairs, events)).sum(0)
            user = user + self.share * (recent - user)
        return np.append(user, np.ones(self.array("item_vectors").shape[1] - len(user)))

    def _faded_counts(self, pairs: Rows, events: Rows) -> ndarray:
        reading = self.stored.reading
        if events.values is not None:
            events = events[confidence.is_positive(events.values, reading.min_value)]
        assert events.times is not None
        weights = 0.5 ** ((events.times.max(initial=-np.inf) - events.times) / self.half_life)
        counts = np.bincount(pairs.items.searchsorted(events.items), weights, len(pairs))
        counts = counts * confidence.is_positive(pairs.values, reading.min_value)
        return np.sqrt(counts) if reading.calendar else counts


CLOSED_FORMS = {"ridge fit": RidgeFit, "least squares": LeastSquares}
