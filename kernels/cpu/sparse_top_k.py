"""Top-k of a product of sparse matrices. The cost is that of the product, whatever the size of the catalogue."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.heap import EMPTY, best_first, empty_heaps, offer
from penchant.kernels.cpu.threads import even_spans, in_parallel, inline, kernel
from penchant.kernels.sparse import Sparse


def sparse_top_k(
    positives: Sparse,
    votes: Sparse,
    weights: Tensor,
    k: int,
    seen: Sparse,
    users: Tensor,
    allowed: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """As `top_k`, where a user's scores are the sum of the rows of `votes` that they like. Weights are positive."""
    heaps = empty_heaps(len(users), k)
    arrays = [part.numpy() for part in (*positives, *votes, weights, *seen, users.long())]
    mask, items = None if allowed is None else allowed.numpy(), len(votes.indptr) - 1

    def search(span: tuple[int, int]) -> None:
        _search(*arrays, mask, np.zeros(items, np.float32), np.empty(items + 1, np.int32), heaps, *span)

    in_parallel(search, even_spans(len(users), 1000))
    return best_first(heaps)


@inline
def _mark(totals: ndarray, items: ndarray, value: float) -> None:
    for item in items:
        totals[item] = value


@kernel
def _search(
    like_indptr: ndarray,
    liked: ndarray,
    vote_indptr: ndarray,
    voted: ndarray,
    weights: ndarray,
    seen_indptr: ndarray,
    seen: ndarray,
    users: ndarray,
    allowed: ndarray | None,
    totals: ndarray,
    met: ndarray,
    heaps: ndarray,
    start: int,
    stop: int,
) -> None:
    for query in range(start, stop):
        user, heap, count = users[query], heaps[query], 0
        history = seen[seen_indptr[user] : seen_indptr[user + 1]]
        _mark(totals, history, -np.inf)
        for source in liked[like_indptr[user] : like_indptr[user + 1]]:
            for n in range(np.uint64(vote_indptr[source]), np.uint64(vote_indptr[source + 1])):
                item = np.uint64(voted[n])
                met[np.uint64(count)] = item
                count += totals[item] == 0
                totals[item] += weights[n]
        for item in met[:count]:
            if allowed is None or allowed[item]:
                offer(heap, totals[item], item)
        for filler in range(len(totals)):  # items with no vote fill a short list
            if heap[0] != EMPTY:
                break
            if totals[filler] == 0 and (allowed is None or allowed[filler]):
                offer(heap, np.float32(0), filler)
        _mark(totals, met[:count], 0)
        _mark(totals, history, 0)
