"""Each item's most similar items. A thread holds one row of the items × items matrix at a time."""

import math

import numpy as np
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.heap import best_first, empty_heaps, offer, score_of
from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.threads import balanced_spans, in_parallel
from penchant.kernels.sparse import Sparse

COUNT, XY = range(2)  # rows of the sums, for each other item
X, Y, XX, YY = range(4)  # columns of the moments, which only Pearson needs
FLAT = 1e-9  # a variance below this is rounding
MIN_SIMILARITY = 1e-6
CHUNK = 256  # items whose similarities are worked out in one vectorised loop


def item_neighbors(
    by_user: Sparse, user_values: Tensor, by_item: Sparse, item_values: Tensor, k: int, shrinkage: float, pearson: bool
) -> tuple[Tensor, Tensor]:
    """The `k` other items of highest positive similarity, and those similarities, padded with item −1 and 0.

    Similarity is Pearson's correlation over the n users that two items share, or the cosine of their whole
    columns, times n / (n + shrinkage).
    """
    count = len(by_item.indptr) - 1
    heaps = empty_heaps(count, k)
    scales = by_item.sum_rows(item_values.double().square()).rsqrt().float()
    arrays = [part.numpy() for part in (*by_user, user_values, *by_item, item_values, scales)]

    def search(span: tuple[int, int]) -> None:
        sums, moments = (
            (np.zeros((2, count)), np.zeros((count, 4))) if pearson else (np.zeros((2, count), np.float32), None)
        )
        scratch = sums, moments, np.empty(count + 1, np.uint32), np.empty(CHUNK, np.float32)
        _search(*arrays, np.float32(shrinkage), *scratch, heaps, *span)

    in_parallel(search, balanced_spans(by_item.indptr.numpy()))
    neighbors, similarities = best_first(heaps)
    return neighbors, similarities.clamp_(min=0)


@inline
def _correlation(n: float, xy: float, moments: ndarray) -> float:
    spread_x, spread_y = moments[XX] - moments[X] ** 2 / n, moments[YY] - moments[Y] ** 2 / n
    if spread_x <= FLAT * moments[XX] or spread_y <= FLAT * moments[YY]:
        return 0.0
    return (xy - moments[X] * moments[Y] / n) / math.sqrt(spread_x * spread_y)


@inline
def _take_similarity(other: int, sums: ndarray, moments: ndarray | None, scale: float, shrinkage: float) -> np.float32:
    """The similarity to `other`. Its sums are reset to zero for the next item."""
    shared, xy = sums[COUNT, other], sums[XY, other]
    sums[COUNT, other] = sums[XY, other] = 0
    if moments is None:
        return np.float32(xy * scale * shared / (shared + shrinkage))
    raw, row = _correlation(shared, xy, moments[other]), moments[other]
    row[X] = row[Y] = row[XX] = row[YY] = 0
    return np.float32(raw * shared / (shared + shrinkage))


@inline
def _offer(heap: ndarray, item: int, similarity: np.float32) -> np.float32:
    """Offer an item to the heap, and return the similarity that the next must reach."""
    offer(heap, similarity, item)
    return max(score_of(heap[0]), np.float32(MIN_SIMILARITY))


@kernel
def _search(
    user_indptr: ndarray,
    user_items: ndarray,
    user_values: ndarray,
    item_indptr: ndarray,
    item_users: ndarray,
    item_values: ndarray,
    scales: ndarray,
    shrinkage: np.float32,
    sums: ndarray,
    moments: ndarray | None,
    met: ndarray,
    found: ndarray,
    heaps: ndarray,
    start: int,
    stop: int,
) -> None:
    for item in range(start, stop):
        met_count, visits = np.uint64(0), 0
        for user in item_users[item_indptr[item] : item_indptr[item + 1]]:
            visits += user_indptr[user + 1] - user_indptr[user]
        meets_most = 3 * visits > len(scales)  # then looking at every item is faster than listing those that are met
        for entry in range(item_indptr[item], item_indptr[item + 1]):
            user, x = item_users[entry], sums.dtype.type(item_values[entry])
            for n in range(np.uint64(user_indptr[user]), np.uint64(user_indptr[user + 1])):
                other, y = np.uint64(user_items[n]), sums.dtype.type(user_values[n])
                if not meets_most:
                    met[met_count] = other
                    met_count += np.uint64(sums[COUNT, other] == 0)
                sums[COUNT, other] += np.float32(1)
                sums[XY, other] += x * y
                if moments is not None:
                    row = moments[other]
                    row[X], row[Y], row[XX], row[YY] = row[X] + x, row[Y] + y, row[XX] + x * x, row[YY] + y * y
        heap, threshold = heaps[item], np.float32(MIN_SIMILARITY)
        for place in range(met_count):
            candidate = met[place]
            similarity = _take_similarity(candidate, sums, moments, scales[item] * scales[candidate], shrinkage)
            if similarity >= threshold and candidate != item:
                threshold = _offer(heap, candidate, similarity)
        for first in range(0, len(scales) * meets_most, len(found)):
            chunk = range(np.uint64(first), np.uint64(min(first + len(found), len(scales))))
            above = 0
            for each in chunk:
                similarity = _take_similarity(each, sums, moments, scales[item] * scales[each], shrinkage)
                found[each - chunk.start] = similarity
                above += similarity > threshold  # in order of id, a tie never wins
            if above:
                for each in chunk:
                    if found[each - chunk.start] > threshold and each != item:
                        threshold = _offer(heap, each, found[each - chunk.start])
