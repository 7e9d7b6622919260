"""Operations whose gradients are written by hand, where autograd's would pass over a large table many times."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from penchant import kernels
from penchant.kernels import Sparse

MIN_NORM = 1e-12
MIN_TOTAL = 1e-27  # keeps the logarithm finite for a row whose every column is masked


class _UnitRows(Function):
    @staticmethod
    def forward(context: Any, table: Tensor) -> Tensor:
        scales = torch.linalg.vector_norm(table, dim=1, keepdim=True).clamp_(min=MIN_NORM).reciprocal_()
        context.save_for_backward(units := table * scales, scales)
        return units

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        units, scales = context.saved_tensors
        products = gradient * units
        return torch.addcmul(gradient, units, products.sum(1, keepdim=True), value=-1, out=products).mul_(scales)


class _RowSums(Function):
    @staticmethod
    def forward(context: Any, table: Tensor, matrix: Sparse) -> Tensor:
        context.matrix, context.columns = matrix, len(table)
        return matrix.times(table)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        indptr, [rows] = kernels.group_by(context.matrix.indices, context.columns, context.matrix.rows)
        return Sparse(indptr, rows).times(gradient), None


class _LogSumExp(Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor, masked: tuple[Tensor, Tensor]) -> Tensor:
        logits = (left @ right.T).to(left.dtype)  # under mixed precision the product is narrower
        logits.exp_()[masked] = 0
        context.save_for_backward(left, right, logits, totals := logits.sum(1).clamp_(min=MIN_TOTAL))
        return totals.log()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        left, right, exponentials, totals = context.saved_tensors
        scales = (gradient / totals)[:, None]
        return (exponentials @ right).mul_(scales), exponentials.T @ (left * scales), None


def unit_rows(table: Tensor) -> Tensor:
    """As `torch.nn.functional.normalize`."""
    return _UnitRows.apply(table)


def row_sums(matrix: Sparse, table: Tensor) -> Tensor:
    """As `matrix.times(table)`."""
    return _RowSums.apply(table, matrix)


def log_sum_exp(left: Tensor, right: Tensor, masked: tuple[Tensor, Tensor]) -> Tensor:
    """`(left @ right.T).logsumexp(1)` without the `masked` rows and columns, for products too small to overflow."""
    return _LogSumExp.apply(left, right, masked)
