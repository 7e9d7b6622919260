"""Scores and top-k lists in dense numbers, for any user. Those whom the model does not know get the fallback's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy import ndarray

from penchant.datamodules.data.ids import Ids
from penchant.serving.csr import Csr
from penchant.serving.results import Labels
from penchant.serving.search import ItemIndex, Lists, empty_lists

type TopK = Callable[[ndarray, int], Lists]  # from users and k

PAIRS_AT_ONCE = 2**11  # their vectors stay in cache


class ModelScores(Protocol):
    """The model's own answers, for users and items that it knows."""

    def predict(self, users: ndarray, items: ndarray, times: ndarray | None) -> ndarray: ...

    def top_k(self, allowed: ndarray | None, excluded: Csr | None, bulk: bool) -> TopK:
        """Lists of the items in a mask, without each user's row of `excluded`. `bulk` says that many will be made."""


@dataclass(frozen=True)
class VectorScores:
    """score(u, i) = offsets[u] + users[u]·items[i], put on the `scale` of the ratings if there is one."""

    users: ndarray
    items: ItemIndex
    offsets: ndarray | None
    scale: dict[str, float] | None

    def predict(self, users: ndarray, items: ndarray, times: ndarray | None) -> ndarray:
        products = np.empty(len(users), np.float32)
        for start in range(0, len(users), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            products[part] = np.vecdot(self.users.take(users[part], 0), self.items.vectors.take(items[part], 0))
        return self._scaled(products, users)

    def top_k(self, allowed: ndarray | None, excluded: Csr | None, bulk: bool) -> TopK:
        search = self.items.search(allowed, bulk)

        def lists(users: ndarray, k: int) -> Lists:
            items, products = search(self.users[users], k, _rows_of(excluded, users))
            return items, self._scaled(products, users[:, None])

        return lists

    def _scaled(self, products: ndarray, users: ndarray) -> ndarray:
        z, scale = products if self.offsets is None else products + self.offsets[users], self.scale
        if scale is None:
            return z
        z = np.exp(-np.logaddexp(0, -z)) if scale["sigmoid"] else z
        return (scale["origin"] + scale["unit"] * z).clip(scale["low"], scale["high"])


def _rows_of(excluded: Csr | None, users: ndarray) -> Csr:
    return Csr.empty(len(users)) if excluded is None else excluded.take(users)


@dataclass(frozen=True)
class Fallback:
    """Scores for when the user, the item or both are unknown. The model supplies them."""

    item_scores: ndarray
    user_scores: ndarray
    default: float
    sources: tuple[str, ...]  # what the `source` column calls those three cases

    @cached_property
    def index(self) -> ItemIndex:
        return ItemIndex(self.item_scores[:, None])


@dataclass(frozen=True)
class Scorer:
    """Answers for one set of users: those that the model trained on, or those of a history. −1 is any other user."""

    users: Ids
    seen: Csr
    known_users: ndarray  # a mask: those with a positive or, for a rating model, with any row
    known_items: ndarray  # a mask: those that the model has learnt anything about
    cold_users: ndarray  # a mask: those of the known ones that have features and no rows
    cold_items: ndarray
    model: ModelScores
    fallback: Fallback

    def knows(self, users: ndarray) -> ndarray:
        return (users >= 0) & self.known_users[users]

    def labels(self, sources: ndarray, users: ndarray, items: ndarray) -> Labels:
        """The `source` column, from the sources that `predict` gives."""
        names = "model", *self.fallback.sources, "features"
        if self._has_cold:
            by_features = (sources == 0) & (self.cold_users[users] | self.cold_items[items])
            sources = np.where(by_features, np.int8(len(names) - 1), sources)
        return Labels(sources, names)

    @cached_property
    def _has_cold(self) -> bool:
        return bool(self.cold_users.any() or self.cold_items.any())

    def predict(self, users: ndarray, items: ndarray, times: ndarray | None = None) -> tuple[ndarray, ndarray]:
        """Each pair's score, and its source: 0 for the model, plus 1 for an unknown user and 2 for an unknown item."""
        has_user, has_item = self.knows(users), (items >= 0) & self.known_items[items]
        sources = ~has_user + np.int8(2) * ~has_item
        if not sources.any():
            return self.model.predict(users, items, times), sources
        known, fallback = np.flatnonzero(sources == 0), self.fallback
        of_users = np.where(has_user, fallback.user_scores[users], fallback.default)
        scores = np.where(has_item, fallback.item_scores[items], of_users)
        scores[known] = self.model.predict(users[known], items[known], None if times is None else times[known])
        return scores, sources

    def top_k(self, allowed: ndarray | None, exclude_seen: bool, bulk: bool) -> TopK:
        """A function from users and k to their lists, of the items in a mask or of all."""
        excluded = self.seen if exclude_seen else None
        personal = self.model.top_k(allowed, excluded, bulk)

        def lists(users: ndarray, k: int) -> Lists:
            known = self.knows(users)
            if len(users) and known.all():
                return personal(users, k)
            items, scores = empty_lists(len(users), k)
            if known.any():
                items[known], scores[known] = personal(users[known], k)
            others, places = np.unique(users[~known], return_inverse=True)  # unknown users share one search
            search = self.fallback.index.search(allowed, bulk and len(others) > 1)
            found = search(np.ones((len(others), 1), np.float32), k, _rows_of(excluded, others))
            items[~known], scores[~known] = found[0][places], found[1][places]
            return items, scores

        return lists
