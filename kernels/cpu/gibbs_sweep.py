"""Gibbs sampling of the weights of a linear model whose examples share rows of features (Rendle 2013)."""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.features import Design
from penchant.kernels.sparse import Sparse


def gibbs_sweep(
    design: Design,
    weights: Tensor,
    sums: Tensor,
    partners: Tensor,
    error_precisions: Tensor,
    errors: Tensor,
    prior: tuple[Tensor, Tensor],
    noise: Tensor,
) -> None:
    """Draw each weight in turn from its normal distribution given all others, in place.

    Example n predicts `partners[n] · sums[n]`, where `sums[n]` includes Σ value·weight over its row of `design`.
    `errors` holds the targets less the predictions, and `error_precisions` their precisions. `sums` and `errors` are
    updated with the weights. `prior` is each weight's mean and precision, and `noise` a standard normal draw each.
    """
    rows, moments = design.rows.numpy(), np.zeros((design.row_count, 2), np.float32)
    _gather(rows, partners.numpy(), error_precisions.numpy(), errors.numpy(), moments)
    changes = draw_in_turn(design.columns, design.values, weights, prior, noise, torch.from_numpy(moments))
    _spread(rows, changes.numpy(), partners.numpy(), sums.numpy(), errors.numpy())


def draw_in_turn(
    columns: Sparse, values: Tensor, weights: Tensor, prior: tuple[Tensor, Tensor], noise: Tensor, moments: Tensor
) -> Tensor:
    """Draw the weights in place, given each row's curvature and negative gradient. Returns the change in each row."""
    changes = np.zeros(len(moments), np.float32)
    _draw(*(part.numpy() for part in (*columns, values, weights, *prior, noise, moments)), changes)
    return torch.from_numpy(changes)


@kernel
def _gather(rows: ndarray, partners: ndarray, error_precisions: ndarray, errors: ndarray, moments: ndarray) -> None:
    """Sum each row's curvature and negative gradient. Four distant examples are interleaved, so that sums overlap."""
    quarter = len(rows) // 4
    for step in range(quarter):
        for lane in range(4):
            _add(np.uint64(step + lane * quarter), rows, partners, error_precisions, errors, moments)
    for n in range(4 * quarter, len(rows)):
        _add(np.uint64(n), rows, partners, error_precisions, errors, moments)


@inline
def _add(
    n: int, rows: ndarray, partners: ndarray, error_precisions: ndarray, errors: ndarray, moments: ndarray
) -> None:
    row, weighted = np.uint64(rows[n]), error_precisions[n] * partners[n]
    curvature, pull = weighted * partners[n], weighted * errors[n]
    moments[row, 0] += curvature
    moments[row, 1] += pull


@kernel
def _draw(
    indptr: ndarray,
    rows: ndarray,
    values: ndarray,
    weights: ndarray,
    means: ndarray,
    precisions: ndarray,
    noise: ndarray,
    moments: ndarray,
    changes: ndarray,
) -> None:
    for feature in range(len(weights)):
        entries = range(np.uint64(indptr[feature]), np.uint64(indptr[feature + 1]))
        precision, pull = precisions[feature], precisions[feature] * (means[feature] - weights[feature])
        for n in entries:
            precision += values[n] * values[n] * moments[np.uint64(rows[n]), 0]
            pull += values[n] * moments[np.uint64(rows[n]), 1]
        step = (pull + noise[feature] * np.float32(math.sqrt(precision))) / precision
        weights[feature] += step
        for n in entries:
            row, change = np.uint64(rows[n]), values[n] * step
            moments[row, 1] -= change * moments[row, 0]
            changes[row] += change


@kernel
def _spread(rows: ndarray, changes: ndarray, partners: ndarray, sums: ndarray, errors: ndarray) -> None:
    for n in range(np.uint64(len(rows))):
        change = changes[np.uint64(rows[n])]
        sums[n] += change
        errors[n] -= change * partners[n]
