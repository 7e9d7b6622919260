"""Each item's most similar items, by sparse × dense products over a block of items at a time."""

import torch
from torch import Tensor

from penchant.kernels import Sparse
from penchant.kernels.cpu.item_neighbors import FLAT, MIN_SIMILARITY

BLOCK_FLOATS = 2**25


def item_neighbors(
    by_user: Sparse, user_values: Tensor, by_item: Sparse, item_values: Tensor, k: int, shrinkage: float, pearson: bool
) -> tuple[Tensor, Tensor]:
    users, items, y = len(by_user.indptr) - 1, len(by_item.indptr) - 1, item_values.double()
    norms = by_item.sum_rows(y.square()).sqrt()
    neighbors, similarities = [], []
    for block in torch.arange(items, device=y.device).split(max(BLOCK_FLOATS // max(users, items), 1)):
        columns, entries = by_item.take(block)
        rated, x = y.new_zeros(users, len(block)), y.new_zeros(users, len(block))
        rated[columns.indices, columns.rows], x[columns.indices, columns.rows] = 1, y[entries]
        n, xy = by_item.times(rated), by_item.times(x, y)
        if pearson:
            sum_x, sum_y, xx, yy = (
                by_item.times(x),
                by_item.times(rated, y),
                by_item.times(x * x),
                by_item.times(rated, y * y),
            )
            spread_x, spread_y = xx - sum_x.square() / n, yy - sum_y.square() / n
            raw = ((xy - sum_x * sum_y / n) / (spread_x * spread_y).sqrt()).where(
                (spread_x > FLAT * xx) & (spread_y > FLAT * yy), 0
            )
        else:
            raw = xy / (norms[:, None] * norms[block])
        shrunk = (raw * n / (n + shrinkage)).nan_to_num().float().T.scatter(1, block[:, None], 0)
        best, others = torch.nn.functional.pad(shrunk, (0, max(k - items, 0))).sort(dim=1, descending=True, stable=True)
        neighbors.append(others[:, :k].int().where(best[:, :k] > MIN_SIMILARITY, -1))
        similarities.append(best[:, :k].where(best[:, :k] > MIN_SIMILARITY, 0))
    return torch.cat(neighbors), torch.cat(similarities)
