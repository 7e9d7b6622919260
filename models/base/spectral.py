"""Starting factors from the leading singular vectors of the ratings' residuals (Keshavan, Montanari, Oh 2010).

Small random factors lie near a saddle point. On sparse ratings, SGD takes so many epochs to leave it that early
stopping would end the run first.
"""

import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.interactions import Interactions

RANK = 8
ITERATIONS = 12
PRIOR_COUNT = 5  # added to each user's and item's count, so that those with few ratings weigh little
DENSE_ENOUGH = 100  # ratings for each user and item, as a geometric mean, at which SGD leaves the saddle point quickly


def is_sparse(data: Interactions) -> bool:
    return data.total(len(data)) < DENSE_ENOUGH * (data.user_count * data.item_count) ** 0.5


def leading_factors(data: Interactions, targets: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """User and item factors whose products fit what biases leave of the targets, one for each entry of `data`.

    A factor is shrunk by how little it stands out from noise, and is 0 if it does not.
    """
    seen, users, items = data.seen, data.seen.rows, data.seen.indices
    user_counts, item_counts = seen.counts + PRIOR_COUNT, data.item_counts + PRIOR_COUNT
    residuals = targets - data.total(float(targets.sum())) / data.total(len(data))
    item_sums = data.summed(residuals.new_zeros(data.item_count).index_add_(0, items, residuals))
    residuals -= (item_sums / item_counts)[items]
    residuals -= (seen.sum_rows(residuals) / user_counts)[users]
    residuals *= user_counts.rsqrt()[users] * item_counts.rsqrt()[items]

    left, squares, right = _singular_vectors(data, residuals, rank)
    _, [noise], _ = _singular_vectors(data, residuals * torch.randn_like(residuals).sign(), 1)  # signs hide structure
    left, right = left * user_counts.rsqrt()[:, None], right * item_counts.rsqrt()[:, None]

    # Each factor's least-squares size on the recorded ratings, shared equally between the two sides.
    product_squares = data.summed((left.square() * seen.times(right.square().contiguous())).sum(0))
    sizes = (squares - noise).clamp(min=0) / product_squares
    balance = (data.item_counts.float() @ right.square() / data.summed(seen.counts.float() @ left.square())).sqrt()
    return (left * (sizes * balance).sqrt()).nan_to_num(0, 0, 0), (right * (sizes / balance).sqrt()).nan_to_num(0, 0, 0)


def _singular_vectors(data: Interactions, values: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """By subspace iteration: the left vectors times the singular values, those values' squares, and the right ones."""
    by_item, item_values = kernels.transposed(data.seen, data.item_count, values)
    right = data.agreed(torch.randn(data.item_count, rank, device=values.device))
    for _ in range(ITERATIONS):
        right = torch.linalg.qr(data.summed(by_item.times(data.seen.times(right, values), item_values))).Q.contiguous()
    left = data.seen.times(right, values)
    squares, rotation = map(data.agreed, torch.linalg.eigh(data.summed(left.T @ left)))
    return left @ rotation, squares, right @ rotation
