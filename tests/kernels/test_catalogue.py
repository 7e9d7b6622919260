import pytest
import torch

from penchant import kernels
from tests.support import sparse


def test_panels_made_as_they_are_needed_give_the_same_lists(monkeypatch):
    queries, items, seen = torch.randn(20, 8), torch.randn(700, 8), sparse(torch.rand(20, 700) < 0.2)
    whole = kernels.top_k(queries, kernels.catalogue(items), 300, seen, torch.arange(20))
    monkeypatch.setattr("penchant.kernels.cpu.top_k.PART_FLOATS", 1000)
    catalogue = kernels.catalogue(items)
    assert catalogue.part == 128
    torch.testing.assert_close(kernels.top_k(queries, catalogue, 300, seen, torch.arange(20)), whole, atol=0, rtol=0)


@pytest.mark.parametrize("factors", [1, 7, 64, 600])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e9])
def test_quantized_scores_never_lose_an_item(factors, scale):
    """The items differ by far less than 16 bits resolve."""
    queries, items = torch.randn(9, factors), scale * (torch.randn(factors) + 1e-4 * torch.randn(500, factors))
    arguments = sparse(torch.zeros(1, 500, dtype=torch.bool)), torch.full((9,), -1)
    best, everything = (kernels.top_k(queries, kernels.catalogue(items), k, *arguments) for k in (5, 500))
    torch.testing.assert_close(best, tuple(part[:, :5] for part in everything), atol=0, rtol=0)
    expected = (queries.double() @ items.double().T).gather(1, best[0].long()).float()
    torch.testing.assert_close(best[1], expected, atol=1e-4 * scale, rtol=1e-5)
