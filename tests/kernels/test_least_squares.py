import pytest
import torch

from penchant import kernels
from tests.support import sparse


def problem(factors, rows=9, columns=300):
    mask = torch.rand(rows, columns) < 0.4
    mask[0], mask[1] = False, True
    weights, targets = torch.rand(rows, columns) * mask, torch.randn(rows, columns) * mask
    fixed, diagonal, ridge = (torch.randn(columns, factors) / factors**0.5, torch.rand(factors), 1 + torch.rand(rows))
    normal = torch.einsum("rc,cf,cg->rfg", weights, fixed, fixed) + torch.diag_embed(diagonal + ridge[:, None])
    return (
        (fixed, sparse(mask), weights[mask], targets[mask], diagonal, ridge),
        normal.double(),
        (targets @ fixed).double(),
    )


@pytest.mark.parametrize("factors", [1, 9, 22, 90])
@pytest.mark.parametrize("steps", [None, 25])
def test_matches_a_dense_solve(factors, steps, backend):
    arguments, normal, wanted = problem(factors)
    solved, expected = torch.randn(9, factors), torch.linalg.solve(normal, wanted)
    objective = float(kernels.least_squares(solved, *arguments, steps))
    torch.testing.assert_close(solved, expected.float(), atol=1e-4, rtol=1e-3)
    assert objective == pytest.approx(-float((expected * wanted).sum()), rel=1e-3)


def test_each_step_lowers_the_objective_that_it_reports(backend):
    arguments, normal, wanted = problem(8)
    start, objectives = torch.randn(9, 8), []
    for steps in (1, 2, 3):
        x = start.clone()
        objectives.append(float(kernels.least_squares(x, *arguments, steps)))
        x = x.double()
        assert objectives[-1] == pytest.approx(
            float(torch.einsum("rf,rfg,rg", x, normal, x) - 2 * (x * wanted).sum()), rel=1e-3
        )
    assert objectives == sorted(objectives, reverse=True)


@pytest.mark.parametrize("factors", [40, 113])
def test_a_large_table_is_read_in_bfloat16(factors, monkeypatch):
    (fixed, *rest), start = problem(factors)[0], torch.randn(9, factors)
    fixed[:, 3] = 0
    exact, rounded, solved = start.clone(), start.clone(), start.clone()
    kernels.least_squares(exact, fixed, *rest, 2)
    kernels.least_squares(rounded, fixed.bfloat16().float(), *rest, 2)
    monkeypatch.setattr("penchant.kernels.cpu.least_squares.UNCACHED_FLOATS", 0)
    kernels.least_squares(solved, fixed, *rest, 2)
    assert 0.5 < (solved - exact).norm() / (rounded - exact).norm() < 1.5
