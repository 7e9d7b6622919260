"""Each item's most similar items. A thread holds one row of the items × items matrix at a time."""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.heap import is_worse, replace_worst, sort_heap
from penchant.kernels.cpu.threads import balanced_spans, in_parallel, inline, kernel
from penchant.kernels.sparse import Sparse

COUNT, X, Y, XX, YY, XY = range(6)
FLAT = 1e-9  # a variance below this is rounding
MIN_SIMILARITY = 1e-6


def item_neighbors(
    by_user: Sparse, user_values: Tensor, by_item: Sparse, item_values: Tensor, k: int, shrinkage: float, pearson: bool
) -> tuple[Tensor, Tensor]:
    """The `k` other items of highest positive similarity, and those similarities, padded with item −1 and 0.

    Similarity is Pearson's correlation over the n users that two items share, or the cosine of their whole
    columns, times n / (n + shrinkage).
    """
    count = len(by_item.indptr) - 1
    neighbors, similarities = np.full((count, k), -1, np.int32), np.zeros((count, k), np.float32)
    norms = by_item.sum_rows(item_values.double().square()).sqrt()
    arrays = [part.numpy() for part in (*by_user, user_values, *by_item, item_values, norms)]

    def search(span: tuple[int, int]) -> None:
        scratch = np.zeros((count, 6)), np.empty(count + 1, np.int32)
        _search(*arrays, shrinkage, pearson, *scratch, neighbors, similarities, *span)

    in_parallel(search, balanced_spans(by_item.indptr.numpy()))
    return torch.from_numpy(neighbors), torch.from_numpy(similarities)


@inline
def _correlation(sums: ndarray) -> float:
    n = sums[COUNT]
    spread_x, spread_y = sums[XX] - sums[X] ** 2 / n, sums[YY] - sums[Y] ** 2 / n
    if spread_x <= FLAT * sums[XX] or spread_y <= FLAT * sums[YY]:
        return 0.0
    return (sums[XY] - sums[X] * sums[Y] / n) / math.sqrt(spread_x * spread_y)


@kernel
def _search(
    user_indptr: ndarray,
    user_items: ndarray,
    user_values: ndarray,
    item_indptr: ndarray,
    item_users: ndarray,
    item_values: ndarray,
    norms: ndarray,
    shrinkage: float,
    pearson: bool,
    sums: ndarray,
    met: ndarray,
    neighbors: ndarray,
    similarities: ndarray,
    start: int,
    stop: int,
) -> None:
    for item in range(start, stop):
        met_count = 0
        for entry in range(item_indptr[item], item_indptr[item + 1]):
            user, x = item_users[entry], np.float64(item_values[entry])
            for n in range(np.uint64(user_indptr[user]), np.uint64(user_indptr[user + 1])):
                y, pair = np.float64(user_values[n]), sums[np.uint64(user_items[n])]
                met[np.uint64(met_count)] = user_items[n]
                met_count += pair[COUNT] == 0
                pair[COUNT], pair[X], pair[Y] = pair[COUNT] + 1, pair[X] + x, pair[Y] + y
                pair[XX], pair[YY], pair[XY] = pair[XX] + x * x, pair[YY] + y * y, pair[XY] + x * y
        best, scores = neighbors[item], similarities[item]
        for other in met[:met_count]:
            pair = sums[other]
            raw = _correlation(pair) if pearson else pair[XY] / (norms[item] * norms[other])
            similarity = np.float32(raw * pair[COUNT] / (pair[COUNT] + shrinkage))
            if other != item and similarity > MIN_SIMILARITY and is_worse(scores[0], best[0], similarity, other):
                replace_worst(best, scores, len(best), other, similarity)
            for column in range(6):
                pair[column] = 0
        sort_heap(best, scores)
