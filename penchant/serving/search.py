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

FIRST_BLOCK, LARGEST_BLOCK = 512, 16_384  # items scored at once
HEAD_FLOATS = 2**23  # the longest vectors, which most searches stay within, are copied side by side: 32 MB at most
ROUNDING = 0.001  # bounds the error of a float32 product, as a share of the product of the norms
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
    def _by_norm(self) -> NormOrder:
        return NormOrder(self.vectors)

    def _search_each(self, allowed: ndarray | None, queries: ndarray, k: int, excluded: Csr) -> Lists:
        items, scores = empty_lists(len(queries), k)
        for row, query in enumerate(queries):
            best, theirs = self._by_norm.search(query, k, excluded.indices[excluded.entries(row)], allowed)
            items[row, : len(best)], scores[row, : len(best)] = best, theirs
        return items, scores


class NormOrder:
    """Visits the items by falling norm, and stops when none that is left can reach the k-th score (Cauchy-Schwarz)."""

    def __init__(self, vectors: ndarray) -> None:
        negated = -np.sqrt(np.vecdot(vectors, vectors), dtype=np.float64) - 1e-18  # tiny squares vanish
        self.vectors, self.order = vectors, negated.argsort()
        self.negated_norms = negated[self.order]
        self.head, self.copied = np.empty_like(vectors[: HEAD_FLOATS // vectors.shape[1]]), 0

    def search(self, query: ndarray, k: int, excluded: ndarray, allowed: ndarray | None) -> tuple[ndarray, ndarray]:
        """One query's best items and their scores, without the sorted `excluded` ones."""
        length, best, scores, threshold = float(query @ query) ** 0.5 + 1e-18, self.order[:0], query[:0], -np.inf
        start, stop = 0, min(FIRST_BLOCK + k, len(self.order))
        while start < stop:
            items = self.order[start:stop]
            if len(best) == k and stop <= len(self.head):
                error = ROUNDING * length * -float(self.negated_norms[start])
                items = items[self._head_up_to(stop)[start:] @ query >= threshold - error]
            if allowed is not None:
                items = items[allowed[items]]
            if len(excluded):
                items = items[excluded.take(excluded.searchsorted(items), mode="clip") != items]
            if len(items):
                products = np.vecdot(self.vectors.take(items, 0), query)  # unlike `@`, it rounds equal rows alike
                best, scores = best_of(np.concatenate([best, items]), np.concatenate([scores, products]), k)
                threshold = float(scores[-1]) if len(best) == k else -np.inf
            within_reach = int(self.negated_norms.searchsorted(-threshold / length / (1 + ROUNDING)))
            start, stop = stop, min(within_reach, stop + min(7 * stop, LARGEST_BLOCK + k))
        return best, scores

    def _head_up_to(self, stop: int) -> ndarray:
        """Rows are copied when they are first needed. Threads that race here write the same values."""
        if stop > (copied := self.copied):
            self.head[copied:stop] = self.vectors[self.order[copied:stop]]
            self.copied = stop
        return self.head[:stop]
