"""Gibbs sampling in torch, with the same draws as on the CPU.

Features that share no row are independent given the rest, so they are drawn together. A feature's level is one more
than that of the last earlier feature that shares a row with it, and levels are drawn in turn. Where most features
overlap, as those of `implicit` do, there is nothing to draw together: the host draws them from the rows' sums.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from penchant.kernels.cpu.gibbs_sweep import draw_in_turn
from penchant.kernels.cpu.jit import kernel
from penchant.kernels.features import Design
from penchant.kernels.memory import moved
from penchant.kernels.sparse import Sparse

FEW_LEVELS = 32
LEVEL_ENTRIES = 2**16  # about what the host gets through while the launches of one level are made


class Level(NamedTuple):
    features: Tensor
    columns: Sparse
    values: Tensor
    owners: Tensor  # each entry's place in `features`


class Plan(NamedTuple):
    """How a design's weights are drawn: by levels, or else from a copy of its matrix on the host."""

    levels: list[Level]
    on_host: tuple[Sparse, Tensor] | None = None


_plans = WeakTensorKeyDictionary()  # by a design's values; a chain sweeps one design thousands of times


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
    if design.values not in _plans:
        _plans[design.values] = _plan(design)
    plan, (means, precisions), changes = _plans[design.values], prior, errors.new_zeros(design.row_count)
    curvatures = torch.zeros_like(changes).index_add_(0, design.rows, error_precisions * partners.square())
    pulls = torch.zeros_like(changes).index_add_(0, design.rows, error_precisions * partners * errors)
    if plan.on_host:
        columns, values = plan.on_host
        drawn, moments = weights.cpu(), torch.stack([curvatures, pulls], 1).cpu()
        changes.copy_(draw_in_turn(columns, values, drawn, moved(prior, "cpu"), noise.cpu(), moments))
        weights.copy_(drawn)
    for features, columns, values, owners in plan.levels:
        rows = columns.indices
        precision = precisions[features] + columns.sum_rows(values.square() * curvatures[rows])
        pull = precisions[features] * (means[features] - weights[features])
        pull += columns.sum_rows(values * (pulls[rows] - curvatures[rows] * changes[rows]))
        steps = (pull + noise[features] * precision.sqrt()) / precision
        weights[features] += steps
        changes[rows] += values * steps[owners]  # no row comes twice in a level
    sums += changes[design.rows]
    errors -= changes[design.rows] * partners


def _plan(design: Design) -> Plan:
    columns = moved(design.columns, "cpu")
    numbers = np.zeros(len(columns.counts), np.int32)
    _number_levels(columns.indptr.numpy(), columns.indices.numpy(), np.zeros(design.row_count, np.int32), numbers)
    sizes = np.bincount(numbers)
    if len(sizes) > max(FEW_LEVELS, len(design.values) // LEVEL_ENTRIES):
        return Plan([], (columns, design.values.to("cpu", copy=True)))
    levels = []
    for features in torch.from_numpy(numbers.argsort(stable=True)).to(design.values.device).split(sizes.tolist()):
        taken, entries = design.columns.take(features)
        levels.append(Level(features, taken, design.values[entries], taken.rows))
    return Plan(levels)


@kernel
def _number_levels(indptr: ndarray, rows: ndarray, free_from: ndarray, levels: ndarray) -> None:
    """`free_from` is, for each row, the first level after all that have touched it."""
    for feature in range(len(levels)):
        own = rows[indptr[feature] : indptr[feature + 1]]
        for row in own:
            levels[feature] = max(levels[feature], free_from[row])
        for row in own:
            free_from[row] = levels[feature] + 1
