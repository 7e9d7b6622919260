"""Picks lists from ranked candidates, one place at a time for many users at once, under quotas and for variety."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from penchant.serving.search import Lists


class Quotas:
    """`max_per`. Each column comes as its `Catalog.groups` and its limit. `allowed` masks the items on offer."""

    def __init__(self, columns: list[tuple[ndarray, int]], allowed: ndarray | None) -> None:
        self.columns, self.allowed = columns, allowed

    def longest_list(self) -> int:
        """No list can be longer, so no search need go deeper than it takes to find so many."""

        def capacity(groups: ndarray, limit: int) -> int:
            sizes = np.bincount((groups[:, 0] if self.allowed is None else groups[self.allowed, 0]) + 1)
            return int(sizes[0] + sizes[1:].clip(max=limit).sum())

        return min(capacity(*column) for column in self.columns)

    def counters(self, items: ndarray) -> tuple[ndarray, ndarray]:
        """A counter for each user and group: those of each candidate, as (users, candidates, n), and their room."""
        counters, rooms = [], [np.empty(0, np.int64)]
        for groups, limit in self.columns:
            theirs = groups[items]
            keys = np.arange(len(items))[:, None, None] << 32 | theirs + 1
            distinct, numbers = np.unique(keys, return_inverse=True)
            counters.append(numbers + sum(map(len, rooms)))
            rooms.append(np.where(distinct & 0xFFFFFFFF, limit, items.shape[1]))  # an item with no value is free
        return np.concatenate(counters, 2), np.concatenate(rooms)


class Diversity(NamedTuple):
    """Maximal marginal relevance (Carbonell, Goldstein 1998)."""

    weight: float
    directions: Callable[[ndarray], ndarray]  # from items to their unit vectors


def rerank(
    items: ndarray, scores: ndarray, offered: ndarray, k: int, quotas: Quotas | None, diversity: Diversity | None
) -> Lists:
    """Each place goes to the best `offered` candidate that breaks no quota. The arrays are (users, candidates).

    With diversity d, the best has the highest (1 − d)·relevance − d·(highest cosine with an item already picked).
    Relevance is the score, scaled to run from 0 to 1 among the user's candidates.
    """
    if not (quotas or diversity):
        picks = np.argsort(~offered, axis=1, stable=True)[:, :k]
        return _picked(items, scores, picks, np.take_along_axis(offered, picks, 1))
    users, offered = np.arange(len(items)), offered.copy()
    picks, filled = np.zeros((len(items), k), np.int64), np.zeros((len(items), k), bool)
    if quotas:
        counters, room = quotas.counters(items)
    if diversity:
        directions, likeness = diversity.directions(items), np.zeros_like(scores)
        relevance = (1 - diversity.weight) * _scaled(scores, offered)
    for place in range(k):
        merit = np.where(offered, relevance - diversity.weight * likeness, -np.inf) if diversity else offered
        picks[:, place] = best = merit.argmax(1)
        filled[:, place] = offered[users, best]
        if not filled[:, place].any():
            break
        offered[users, best] = False
        if quotas:
            room[counters[users, best]] -= 1
            offered &= (room > 0)[counters].all(2)
        if diversity:
            likeness = np.maximum(likeness, np.matvec(directions, directions[users, best]))
    return _picked(items, scores, picks, filled)


def _scaled(scores: ndarray, offered: ndarray) -> ndarray:
    known = np.where(offered, scores, 0)
    low = known.min(1, keepdims=True, where=offered, initial=known.max())
    above = np.where(offered, known - low, 0)
    return above / above.max(1, keepdims=True).clip(min=1e-30)


def _picked(items: ndarray, scores: ndarray, picks: ndarray, filled: ndarray) -> Lists:
    return np.where(filled, np.take_along_axis(items, picks, 1), -1), np.take_along_axis(scores, picks, 1)
