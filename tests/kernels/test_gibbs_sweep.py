import pytest
import torch

from penchant import kernels
from penchant.kernels.features import Design
from tests.support import sparse


@pytest.mark.parametrize("few_levels", [1, 32])
def test_each_weight_is_drawn_from_its_dense_conditional(few_levels, backend, monkeypatch):
    monkeypatch.setattr("penchant.kernels.cuda.gibbs_sweep.FEW_LEVELS", few_levels)
    matrix = torch.cat([torch.eye(7), torch.randn(7, 5) * (torch.rand(7, 5) < 0.5)], 1)
    rows, present = torch.randint(6, (43,)).int(), matrix.T != 0
    partners, confidence, targets = torch.randn(43), torch.rand(43) + 0.5, torch.randn(43)
    weights, means, precisions, noise = torch.randn(12), torch.randn(12), torch.rand(12) + 1, torch.randn(12)

    design, expected = matrix[rows] * partners[:, None], weights.clone()
    joint = design.T @ (confidence[:, None] * design) + precisions.diag()
    pull = design.T @ (confidence * targets) + precisions * means
    for n in range(12):
        expected[n] = 0
        expected[n] = (pull[n] - joint[n] @ expected) / joint[n, n] + noise[n] * joint[n, n].rsqrt()

    sums, errors = matrix[rows] @ weights, targets - design @ weights
    features = Design(rows, 7, sparse(present), matrix.T[present])
    kernels.gibbs_sweep(features, weights, sums, partners, confidence, errors, (means, precisions), noise)
    torch.testing.assert_close(weights, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(sums, matrix[rows] @ expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(errors, targets - design @ expected, atol=1e-4, rtol=1e-4)
