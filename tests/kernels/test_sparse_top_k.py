import pytest
import torch

from penchant import kernels
from tests.support import sparse


@pytest.mark.parametrize("k", [3, 45])
def test_equals_a_stable_sort_of_the_dense_product(backend, k):
    """Whole weights make exact ties."""
    positives, seen, allowed = torch.rand(20, 40) < 0.1, torch.rand(20, 40) < 0.3, torch.rand(40) < 0.8
    votes, users = torch.randint(1, 4, (40, 40)) * (torch.rand(40, 40) < 0.1).float(), torch.randperm(20)
    items, scores = kernels.sparse_top_k(
        sparse(positives), sparse(votes), votes[votes > 0], k, sparse(seen), users, allowed
    )
    best, order = (
        (positives.float() @ votes).masked_fill(seen | ~allowed, -torch.inf)[users].sort(stable=True, descending=True)
    )
    assert torch.equal(scores[:, :40], best[:, :k])
    assert torch.equal(items[:, :40], order.masked_fill(best.isinf(), -1)[:, :k].int())
