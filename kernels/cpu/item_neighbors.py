"""Each item's most similar items. A thread holds one row of the items × items matrix at a time."""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.heap import best_first, empty_heaps, offer
from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.simd import Table, prefetch
from penchant.kernels.cpu.threads import balanced_spans, in_parallel
from penchant.kernels.memory import new_table
from penchant.kernels.sparse import Sparse

COUNT, PRODUCT = range(2)  # columns of the sums, which lie side by side so that one instruction adds to both
X, Y, XX, YY, XY = range(5)  # columns of the moments, which only Pearson needs
FLAT = 1e-9  # a variance below this is rounding
MIN_SIMILARITY = 1e-6
AHEAD, PREFETCHED = 3, 128  # users, and entries of each; the hardware fetches the rest of a long history
CACHE_LINE = 64
GROUPS_PER_NEIGHBOR, BISECTIONS = 8, 10


def item_neighbors(
    by_user: Sparse, user_values: Tensor, by_item: Sparse, item_values: Tensor, k: int, shrinkage: float, pearson: bool
) -> tuple[Tensor, Tensor]:
    """The `k` other items of highest positive similarity, and those similarities, padded with item −1 and 0.

    Similarity is Pearson's correlation over the n users that two items share, or the cosine of their whole
    columns, times n / (n + shrinkage).
    """
    count = len(by_item.indptr) - 1
    heaps = empty_heaps(count, k)
    scales, user_indptr = np.empty(count, np.float32), by_user.indptr.numpy()
    _inverse_norms(by_item.indptr.numpy(), item_values.numpy(), scales)
    # The search streams the histories from memory many times, so they are made as small as they can be.
    user_items = by_user.indices.numpy().astype(np.uint16 if count <= 2**16 else np.uint32)
    varying = user_values.numpy() if pearson or _varies_within_rows(user_indptr, user_values.numpy()) else None
    arrays = user_indptr, user_items, varying, *(part.numpy() for part in (*by_item, item_values)), scales
    units = Table(torch.eye(2, device="cpu"))

    def search(span: tuple[int, int]) -> None:
        sums, moments = Table(new_table(count, 2)), np.zeros((count, 5)) if pearson else None
        met, found = np.empty(count + 1, np.uint32), np.empty(count, np.float32)
        maxima = np.empty(GROUPS_PER_NEIGHBOR * k, np.float32)
        _search(*arrays, np.float32(shrinkage), units, sums, moments, met, found, maxima, heaps, *span)

    in_parallel(search, balanced_spans(by_item.indptr.numpy()))
    neighbors, similarities = best_first(heaps)
    return neighbors, similarities.clamp_(min=0)


@kernel
def _inverse_norms(indptr: ndarray, values: ndarray, scales: ndarray) -> None:
    for row in range(len(scales)):
        squares = 0.0
        for value in values[indptr[row] : indptr[row + 1]]:
            squares += np.float64(value) ** 2
        scales[row] = 1 / math.sqrt(squares)


@kernel
def _varies_within_rows(indptr: ndarray, values: ndarray) -> bool:
    for row in range(len(indptr) - 1):
        for n in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if values[n] != values[indptr[row]]:
                return True
    return False


@inline
def _add_moments(row: ndarray, x: float, y: float) -> None:
    row[X], row[Y] = row[X] + x, row[Y] + y
    row[XX], row[YY], row[XY] = row[XX] + x * x, row[YY] + y * y, row[XY] + x * y


@inline
def _correlation(n: float, moments: ndarray) -> float:
    spread_x, spread_y = moments[XX] - moments[X] ** 2 / n, moments[YY] - moments[Y] ** 2 / n
    if spread_x <= FLAT * moments[XX] or spread_y <= FLAT * moments[YY]:
        return 0.0
    return (moments[XY] - moments[X] * moments[Y] / n) / math.sqrt(spread_x * spread_y)


@inline
def _take_similarity(other: int, sums: Table, moments: ndarray | None, scale: float, shrinkage: float) -> np.float32:
    """The similarity to `other`, which is 0 or NaN if they share no user. Its sums are reset for the next item."""
    shared, xy = sums[other, COUNT], sums[other, PRODUCT]
    sums[other, COUNT] = sums[other, PRODUCT] = 0
    if moments is None:
        return np.float32(xy * scale * shared / (shared + shrinkage))
    raw, row = _correlation(np.float64(shared), moments[other]), moments[other]
    row[X] = row[Y] = row[XX] = row[YY] = row[XY] = 0
    return np.float32(raw * shared / (shared + shrinkage))


@inline
def _reached_by(k: int, values: ndarray) -> np.float32:
    """A similarity that at least `k` of the values reach, and few more. Or else the least that counts."""
    low, high = np.float32(MIN_SIMILARITY), np.float32(1)
    for _ in range(BISECTIONS):
        middle, reaching = np.sqrt(low * high), 0
        for n in range(np.uint64(len(values))):
            reaching += values[n] >= middle
        low, high = (middle, high) if reaching >= k else (low, middle)
    return low


@inline
def _keep_best(heap: ndarray, found: ndarray, items: ndarray | None, maxima: ndarray) -> None:
    """Offer the heap only the few similarities that can stay in it. They belong to `items`, or else to every item.

    They are dealt into groups. The best k all reach what k groups' maxima do, so most groups need no second look.
    """
    maxima = maxima[: len(found)]
    maxima[:] = 0
    for first in range(0, len(found), max(len(maxima), 1)):
        dealt = found[first : first + len(maxima)]
        for group in range(np.uint64(len(dealt))):
            maxima[group] = np.fmax(maxima[group], dealt[group])  # which ignores NaN
    threshold = _reached_by(len(heap), maxima)
    for group in range(len(maxima)):
        if maxima[group] >= threshold:
            for place in range(group, len(found), len(maxima)):
                if found[place] >= threshold:
                    offer(heap, found[place], place if items is None else items[place])


@inline
def _prefetch_history(entries: ndarray, start: int, stop: int) -> None:
    n = start
    while n < min(stop, start + PREFETCHED):
        prefetch(entries, n)
        n += CACHE_LINE // entries.itemsize


@kernel
def _search(
    user_indptr: ndarray,
    user_items: ndarray,
    user_values: ndarray | None,
    item_indptr: ndarray,
    item_users: ndarray,
    item_values: ndarray,
    scales: ndarray,
    shrinkage: np.float32,
    units: Table,
    sums: Table,
    moments: ndarray | None,
    met: ndarray,
    found: ndarray,
    maxima: ndarray,
    heaps: ndarray,
    start: int,
    stop: int,
) -> None:
    """`user_values` is None if each user has the same value for all their items."""
    one_user, one_product = units[COUNT], units[PRODUCT]
    for item in range(start, stop):
        met_count, visits = np.uint64(0), 0
        for user in item_users[item_indptr[item] : item_indptr[item + 1]]:
            visits += user_indptr[user + 1] - user_indptr[user]
        meets_most = 3 * visits > len(scales)  # then looking at every item is faster than listing those that are met
        for entry in range(item_indptr[item], item_indptr[item + 1]):
            later = item_users[min(entry + AHEAD, len(item_users) - 1)]
            _prefetch_history(user_items, user_indptr[later], user_indptr[later + 1])
            if user_values is not None:
                _prefetch_history(user_values, user_indptr[later], user_indptr[later + 1])
            user, x = item_users[entry], item_values[entry]
            for n in range(np.uint64(user_indptr[user]), np.uint64(user_indptr[user + 1])):
                other, y = user_items[n], x if user_values is None else user_values[n]
                if not meets_most:
                    met[met_count] = other
                    met_count += np.uint64(sums[other, COUNT] == 0)
                sums[other] += one_user + x * y * one_product
                if moments is not None:
                    _add_moments(moments[other], np.float64(x), np.float64(y))
        sums[item, COUNT] = 0  # so that it is not its own neighbour
        if meets_most:
            for other in range(np.uint64(len(scales))):
                found[other] = _take_similarity(other, sums, moments, scales[item] * scales[other], shrinkage)
            _keep_best(heaps[item], found, None, maxima)
        else:
            for place in range(met_count):
                other = np.uint64(met[place])
                found[place] = _take_similarity(other, sums, moments, scales[item] * scales[other], shrinkage)
            _keep_best(heaps[item], found[:met_count], met, maxima)
