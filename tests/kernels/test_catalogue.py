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
