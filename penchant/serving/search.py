"""Exact top-k by inner product: in NumPy for a few users, and by the compiled kernel, which needs torch, for many."""

import sys
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy import ndarray

from penchant.serving.csr import Csr
lazy from penchant.serving.kernel_search import KernelSearch

type Lists = tuple[ndarray, ndarray]  # items and scores, as (users, k): best first, and padded with item −1
type Search = Callable[[ndarray, int, Csr], Lists]  # from queries, k, and the items that each query must not get

FIRST_BLOCK, LARGEST_BLOCK = 1024, 16_384  # items scored at once
SLACK = 1.001  # covers float32 rounding in the norms and scores
FEW_USERS = 8  # NumPy is faster than the kernel up to here
MANY_USERS, MANY_ROWS = 2000, 100_000  # past either, the kernel repays the seconds that torch takes to import


def is_bulk(users: int, k: int) -> bool:
    """Whether so many lists are made sooner by the kernels."""
    if "penchant.kernels" in sys.modules:
        return users > FEW_USERS
    return users > MANY_USERS or users * k > MANY_ROWS


def empty_lists(users: int, k: int) -> Lists:
    return np.full((users, k), -1, np.int32), np.full((users, k), -np.inf, np.float32)


def best_of(numbers: ndarray, scores: ndarray, k: int) -> tuple[ndarray, ndarray]:
    """The `k` numbers of highest score, and those scores. The lower number comes first in a tie."""
    if len(numbers) > k:
        contenders = scores >= np.partition(scores, -k)[-k]
        numbers, scores = numbers[contenders], scores[contenders]
    order = np.lexsort((numbers, -scores))[:k]
    return numbers[order], scores[order]


class ItemIndex:
    """Item vectors, and what makes searching them fast."""

    def __init__(self, vectors: ndarray) -> None:
        self.vectors = vectors

    def search(self, allowed: ndarray | None, bulk: bool) -> Search:
        """A search among the items of a mask, or among all."""
        if not bulk:
            return partial(self._search_each, allowed)
        return self._kernel_search if allowed is None else KernelSearch(self.vectors, allowed)

    @cached_property
    def _kernel_search(self) -> Search:
        return KernelSearch(self.vectors, None)

    @cached_property
    def _by_norm(self) -> tuple[ndarray, ndarray, ndarray]:
        """The items by falling norm, each item's position in that order, and the norms in that order, negated."""
        negated = -np.sqrt(np.vecdot(self.vectors, self.vectors), dtype=np.float64) - 1e-18  # tiny squares vanish
        order, positions = negated.argsort(), np.empty(len(negated), np.int32)
        positions[order] = np.arange(len(order))
        return order, positions, negated[order]

    def _search_each(self, allowed: ndarray | None, queries: ndarray, k: int, excluded: Csr) -> Lists:
        items, scores = empty_lists(len(queries), k)
        for row, query in enumerate(queries):
            best, theirs = self._search_one(query, k, excluded.indices[excluded.entries(row)], allowed)
            items[row, : len(best)], scores[row, : len(best)] = best, theirs
        return items, scores

    def _search_one(self, query: ndarray, k: int, excluded: ndarray, allowed: ndarray | None) -> Lists:
        """Score items in blocks, the longest first, until none that is left has the norm to reach the k-th score."""
        order, positions, negated_norms = self._by_norm
        reach, skipped = SLACK * float(query @ query) ** 0.5 + 1e-18, positions[excluded]
        best, scores = order[:0], query[:0]
        start, stop = 0, min(FIRST_BLOCK + k, len(order))
        while start < stop:
            block = order[start:stop]
            offered = np.ones(len(block), bool) if allowed is None else allowed[block]
            offered[skipped[(skipped >= start) & (skipped < stop)] - start] = False
            block = block[offered]
            products = np.vecdot(self.vectors.take(block, 0), query)  # unlike `@`, it rounds equal rows alike
            best, scores = best_of(np.concatenate([best, block]), np.concatenate([scores, products]), k)
            needed = len(order) if len(best) < k else int(negated_norms.searchsorted(-float(scores[-1]) / reach))
            start, stop = stop, min(needed, stop + min(3 * stop, LARGEST_BLOCK + k))
        return best, scores
