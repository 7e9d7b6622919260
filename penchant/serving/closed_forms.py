"""`explain` and fold-in where they are a few lines of algebra, so that they need no torch.

The formulas are the ones that the models use, from `confidence` and `attribution`.
"""

from functools import cached_property
from types import SimpleNamespace

import numpy as np
from numpy import ndarray

from penchant.datamodules.data import confidence
from penchant.evaluation import attribution
from penchant.storage.stored import Stored


class RidgeFit:
    """For `bpr` and `softmax`. A history is one user's items and their values."""

    def __init__(self, stored: Stored) -> None:
        self.stored, self.min_value = stored, stored.about["reading"]["min_value"]
        self.users, self.items = stored.serving_array("user_vectors"), stored.serving_array("item_vectors")

    @cached_property
    def _average_user(self) -> ndarray:
        return self.users.mean(0, np.float64)

    def explain(self, user: int, item: int, history: ndarray, values: ndarray) -> attribution.Parts:
        liked = history[confidence.is_positive(values, self.min_value)]
        pair = self.users[user], self.items[item]
        return attribution.by_ridge_fit(*pair, liked, self.items[liked], self._average_user)


class LeastSquares(RidgeFit):
    """For `ials`, where a user's vector p solves (prior + Σ weight·q qᵀ) p = Σ target·q over their history."""

    @cached_property
    def _settings(self) -> SimpleNamespace:
        return SimpleNamespace(**self.stored.settings)

    @cached_property
    def _gramian(self) -> ndarray:
        trained = self.items * (self.stored.serving_array("item_counts") > 0)[:, None]
        return trained.T @ trained

    @cached_property
    def _rarity(self) -> ndarray:
        return confidence.rarity(self.stored.serving_array("item_counts").astype(np.float32), self._settings)

    def _system(self, history: ndarray, values: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        """The prior, the weights and the targets."""
        weights = confidence.extra_confidence(values, self.min_value, self._settings, np.log1p) * self._rarity[history]
        ridge = confidence.ridge(weights.sum(), len(self.items), self._settings)
        targets = confidence.is_positive(values, self.min_value) * (1 + weights)
        return self._gramian + ridge * np.eye(len(self._gramian)), weights, targets

    def explain(self, user: int, item: int, history: ndarray, values: ndarray) -> attribution.Parts:
        pair = self.users[user], self.items[item]
        return attribution.by_least_squares(*pair, history, self.items[history], *self._system(history, values))

    def fold_in(self, history: ndarray, values: ndarray) -> ndarray:
        (prior, weights, targets), vectors = self._system(history, values), self.items[history]
        return np.linalg.solve(prior + vectors.T @ (weights[:, None] * vectors), targets @ vectors)


CLOSED_FORMS = {"ridge fit": RidgeFit, "least squares": LeastSquares}
