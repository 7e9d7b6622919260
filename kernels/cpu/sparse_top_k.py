"""Top-k of a product of sparse matrices. The cost is that of the product, whatever the size of the catalogue."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.heap import best_first, empty_heaps, offer, score_of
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
        weights: the value of each entry of `votes`.
        k: the length of each list.
        seen: users × items, which a user's list leaves out.
        users: the rows of `positives` and `seen` to make lists for.
        allowed: a mask of the items that may be listed, or None for all.
        positive_weights: the float32 value of each entry of `positives`, or None for ones.

    Returns:
        The items and their scores, as `top_k` does. An item with no vote has a score of 0.
    """
    heaps = empty_heaps(len(users), k)
    arrays = [part.numpy() for part in (*positives, *votes, weights, *seen, users.long())]
    mask, items = None if allowed is None else allowed.numpy(), len(votes.indptr) - 1
    history_weights = None if positive_weights is None else positive_weights.numpy()

    def search(span: tuple[int, int]) -> None:
        scratch = np.zeros(items, np.float32), np.zeros(items, np.uint8), np.empty(items + 1, np.int32)
        _search(*arrays, mask, history_weights, *scratch, heaps, *span)

    in_parallel(search, even_spans(len(users), 1000))
    return best_first(heaps)


@inline
def _clear(totals: ndarray, is_met: ndarray, items: ndarray) -> None:
    for item in items:
        totals[item] = is_met[item] = 0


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
    is_met: ndarray,
    met: ndarray,
    heaps: ndarray,
    start: int,
    stop: int,
) -> None:
    for query in range(start, stop):
        user, heap, count = users[query], heaps[query], 0
        history = seen[seen_indptr[user] : seen_indptr[user + 1]]
        for item in history:  # so that none of them is listed
            is_met[item] = 1
        for entry in range(positive_indptr[user], positive_indptr[user + 1]):
            source, scale = positives[entry], np.float32(1) if positive_weights is None else positive_weights[entry]
            for n in range(np.uint64(vote_indptr[source]), np.uint64(vote_indptr[source + 1])):
                item = np.uint64(voted[n])
                met[np.uint64(count)] = item
                count += is_met[item] == 0
                is_met[item] = 1
                totals[item] += scale * weights[n]
        for item in met[:count]:
            if allowed is None or allowed[item]:
                offer(heap, totals[item], item)
        for filler in range(len(totals)):  # items with no vote score 0, and the lower id wins a tie
            if score_of(heap[0]) > 0:
                break
            if not is_met[filler] and (allowed is None or allowed[filler]) and not offer(heap, np.float32(0), filler):
                break
        _clear(totals, is_met, met[:count])
        _clear(totals, is_met, history)
