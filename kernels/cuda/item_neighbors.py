"""Each item's most similar items, from a list of the pairs of items that share a user, a block of items at a time."""

from itertools import pairwise

import torch
from torch import Tensor

from penchant.kernels.cpu.item_neighbors import FLAT, MIN_SIMILARITY
from penchant.kernels.sparse import Sparse

BLOCK_PAIRS = 2**22


def item_neighbors(
    by_user: Sparse, user_values: Tensor, by_item: Sparse, item_values: Tensor, k: int, shrinkage: float, pearson: bool
) -> tuple[Tensor, Tensor]:
    count, device = len(by_item.counts), item_values.device
    norms = by_item.sum_rows(item_values.double().square()).sqrt()
    pairs_before = by_user.offsets(by_item.indices)[by_item.indptr[:-1]]
    block_sizes = (pairs_before // BLOCK_PAIRS).unique_consecutive(return_counts=True)[1]
    neighbors, similarities = [], []
    for start, stop in pairwise([0, *block_sizes.cumsum(0).tolist()]):
        users, entries = by_item.take(torch.arange(start, stop, device=device))
        others, other_entries = by_user.take(users.indices)
        pairs = others.rows
        x, y = item_values[entries][pairs].double(), user_values[other_entries].double()
        terms = [torch.ones_like(x), x * y, *((x, y, x * x, y * y) if pearson else ())]
        cells, (n, xy, *moments) = _sum_by_cell(
            users.rows.long()[pairs] * count + others.indices, terms, (stop - start) * count
        )
        row, other = cells // count, cells % count
        raw = _correlation(n, xy, *moments) if pearson else xy / (norms[start + row] * norms[other])
        shrunk = (raw * n / (n + shrinkage)).float()
        kept = (shrunk > MIN_SIMILARITY) & (other != start + row)
        found = Sparse.from_counts(torch.bincount(row[kept], minlength=stop - start), other[kept].int())
        best, scores = found.best(shrunk[kept], k)
        neighbors.append(best)
        similarities.append(scores.clamp_(min=0))
    return torch.cat(neighbors), torch.cat(similarities)


def _sum_by_cell(cells: Tensor, terms: list[Tensor], cell_count: int) -> tuple[Tensor, list[Tensor]]:
    """Cells in order, and the sum of each term in them. If most cells are met, listing all of them saves a sort."""
    if cell_count <= len(cells):
        listed, places = torch.arange(cell_count, device=cells.device), cells
    else:
        listed, places = cells.unique(return_inverse=True)
    return listed, [term.new_zeros(len(listed)).index_add_(0, places, term) for term in terms]


def _correlation(n: Tensor, xy: Tensor, x: Tensor, y: Tensor, xx: Tensor, yy: Tensor) -> Tensor:
    spread_x, spread_y = xx - x.square() / n, yy - y.square() / n
    varies = (spread_x > FLAT * xx) & (spread_y > FLAT * yy)
    return ((xy - x * y / n) / (spread_x * spread_y).sqrt()).where(varies, 0)
