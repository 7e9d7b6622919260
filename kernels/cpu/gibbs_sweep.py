"""Gibbs sampling of the weights of a linear model whose examples share rows of features (Rendle 2013)."""

import math

import numpy as np
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.features import Design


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
    rows, matrix = design.rows.numpy(), (*design.columns, design.values)
    moments = np.zeros((design.row_count, 2), np.float32)
    _gather(rows, partners.numpy(), error_precisions.numpy(), errors.numpy(), moments)
    changes = np.zeros(design.row_count, np.float32)
    _draw(*(part.numpy() for part in (*matrix, weights, *prior, noise)), moments, changes)
    _spread(rows, changes, partners.numpy(), sums.numpy(), errors.numpy())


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
