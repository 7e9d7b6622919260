import pytest
import torch

from penchant import kernels
from tests.support import sparse


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("k", [3, 45])
def test_equals_a_stable_sort_of_the_dense_product(backend, k, weighted):
    """Weights in quarters make exact ties. Some are 0, as those of a history that has faded away, and some cancel."""
    positives, seen, allowed = torch.rand(20, 40) < 0.3, torch.rand(20, 40) < 0.3, torch.rand(40) < 0.8
    votes, users = torch.randint(-2, 4, (40, 40)) * (torch.rand(40, 40) < 0.1).float(), torch.randperm(20)
    history = positives * (torch.randint(3, (20, 40)) / 4 if weighted else 1.0)
    matrices, weights = (sparse(positives), sparse(votes), votes[votes != 0]), history[positives] if weighted else None
    items, scores = kernels.sparse_top_k(*matrices, k, sparse(seen), users, allowed, weights)
    best, order = (history @ votes).masked_fill(seen | ~allowed, -torch.inf)[users].sort(stable=True, descending=True)
    assert torch.equal(scores[:, :40], best[:, :k])
    assert torch.equal(items[:, :40], order.masked_fill(best.isinf(), -1)[:, :k].int())


def test_a_product_of_sparse_matrices_weighs_both_sides():
    left, right = (torch.randn(shape) * (torch.rand(shape) < 0.3) for shape in ((6, 9), (9, 11)))
    for multiply in (kernels.Sparse.times_sparse, kernels.sparse_product):
        matrices = sparse(left), sparse(right), right[right != 0], 11
        torch.testing.assert_close(multiply(*matrices, left[left != 0]), left @ right)
        torch.testing.assert_close(multiply(*matrices), (left != 0).float() @ right)
