"""Gibbs sampling in torch. Drawing a run of weights one after another is one triangular solve."""

import torch
from torch import Tensor

from penchant.kernels.features import Design

BLOCK_FLOATS, MAX_RUN = 2**26, 2048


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
    (means, precisions), changes, own = prior, errors.new_zeros(design.row_count), slice(design.own)
    curvatures = torch.zeros_like(changes).index_add_(0, design.rows, error_precisions * partners.square())
    pulls = torch.zeros_like(changes).index_add_(0, design.rows, error_precisions * partners * errors)

    precision = precisions[own] + curvatures[own]  # a row's own weight depends on no other row's
    changes[own] = (pulls[own] + precisions[own] * (means - weights)[own] + noise[own] * precision.sqrt()) / precision
    weights[own] += changes[own]

    shared = torch.arange(design.own, len(weights), device=weights.device)
    for run in shared.split(min(max(BLOCK_FLOATS // design.row_count, 1), MAX_RUN)) if len(shared) else ():
        columns, entries = design.columns.take(run)
        values, dense = design.values[entries], errors.new_zeros(design.row_count, len(run))
        dense[columns.indices, columns.rows] = values
        system = columns.times(dense * curvatures[:, None], values) + precisions[run].diag()
        pull = (pulls - curvatures * changes) @ dense + precisions[run] * (means - weights)[run]
        pull += noise[run] * system.diagonal().sqrt()
        steps = torch.linalg.solve_triangular(system, pull[:, None], upper=False).squeeze(1)
        weights[run] += steps
        changes += dense @ steps
    sums += changes[design.rows]
    errors -= changes[design.rows] * partners
