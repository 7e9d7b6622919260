"""Fitting new rows against fixed ones under any smooth loss, as a few rounds of weighted least squares."""

from collections.abc import Callable

import torch
from torch import Tensor

from penchant import kernels
from penchant.kernels import Sparse

ROUNDS = 6


def newton_rows(
    indptr: Tensor,
    partners: Tensor,
    derivatives: Callable[[Tensor], tuple[Tensor, Tensor]],
    diagonal: Tensor,
    ridge: Tensor,
) -> Tensor:
    """For each row x, minimise Σ_n loss(x·partners_n) + ½ Σ_f (diagonal_f + ridge_row) x_f² over its entries n.

    `derivatives` gives minus the slope of the loss, and its curvature, at each product.
    """
    pattern = Sparse(indptr, torch.arange(len(partners), dtype=torch.int32, device=partners.device))
    rows, owners = partners.new_zeros(len(indptr) - 1, partners.shape[1]), pattern.rows
    for _ in range(ROUNDS):
        products = (rows.index_select(0, owners) * partners).sum(1)
        pull, curvature = derivatives(products)
        kernels.least_squares(rows, partners, pattern, curvature, curvature * products + pull, diagonal, ridge, 16)
    return rows
