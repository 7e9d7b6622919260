"""Top-k of a product of sparse matrices. The cost is that of the product, whatever the size of the catalogue."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.heap import EMPTY, best_first, empty_heaps, offer
from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.threads import even_spans, in_parallel
from penchant.kernels.sparse import Sparse


def sparse_top_k(
    positives: Sparse,
    votes: Sparse,
    weights: Tensor,
    k: int,
    seen: Sparse,
    users: Tensor,
    allowed: Tensor | None = None,
    positive_weights: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Each user's `k` best items, where their scores are their row of `positives` times the matrix `votes`.

    Args:
        positives: users × items, each user's history.
        votes: items × items, the items that each item of a history votes for.
        weights: the value of each entry of `votes`. All are 0 or more.
        k: the length of each list.
        seen: users × items, which a user's list leaves out.
        users: the rows of `positives` and `seen` to make lists for.
        allowed: a mask of the items that may be listed, or None for all.
        positive_weights: the float32 value of each entry of `positives`, or None for ones. All are 0 or more.

    Returns:
        The items and their scores, as `top_k` does. Items with no vote fill a short list, with a score of 0.
    """
    heaps = empty_heaps(len(users), k)
    arrays = [part.numpy() for part in (*positives, *votes, weights, *seen, users.long())]
    mask, items = None if allowed is None else allowed.numpy(), len(votes.indptr) - 1
    history_weights = None if positive_weights is None else positive_weights.numpy()

    def search(span: tuple[int, int]) -> None:
        scratch = np.zeros(items, np.float32), np.empty(items + 1, np.int32)
        _search(*arrays, mask, history_weights, *scratch, heaps, *span)

    in_parallel(search, even_spans(len(users), 1000))
    return best_first(heaps)


@inline
def _mark(totals: ndarray, items: ndarray, value: float) -> None:
    for item in items:
        totals[item] = value


@kernel
def _search(
    positive_indptr: ndarray,
    positives: ndarray,
    vote_indptr: ndarray,
    voted: ndarray,
    weights: ndarray,
    seen_indptr: ndarray,
    seen: ndarray,
    users: ndarray,
    allowed: ndarray | None,
    positive_weights: ndarray | None,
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
        for entry in range(positive_indptr[user], positive_indptr[user + 1]):
            source, scale = positives[entry], np.float32(1) if positive_weights is None else positive_weights[entry]
            for n in range(np.uint64(vote_indptr[source]), np.uint64(vote_indptr[source + 1])):
                item, vote = np.uint64(voted[n]), scale * weights[n]
                met[np.uint64(count)] = item
                count += (totals[item] == 0) & (vote > 0)  # each item is listed once, even after a weight of 0
                totals[item] += vote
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
