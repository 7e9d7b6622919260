import torch
from torch.nn.functional import normalize

from penchant.models.base.gradients import log_sum_exp, row_sums, unit_rows
from tests.support import sparse


def assert_same_with_gradients(ours, theirs, *inputs):
    weights = torch.randn_like(theirs)
    results = ([each, *torch.autograd.grad(each, inputs, weights)] for each in (ours, theirs))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_unit_rows_are_those_of_normalize():
    table = torch.randn(9, 5).index_fill_(0, torch.tensor([3]), 0).requires_grad_()
    assert_same_with_gradients(unit_rows(table), normalize(table), table)


def test_row_sums_are_those_of_a_dense_product():
    mask, table = torch.rand(7, 30) < 0.3, torch.randn(30, 5, requires_grad=True)
    mask[2], mask[:, -1] = False, False
    assert_same_with_gradients(row_sums(sparse(mask), table), mask.float() @ table, table)


def test_log_sum_exp_leaves_out_the_masked_cells():
    left, right = torch.randn(7, 5, requires_grad=True), torch.randn(30, 5, requires_grad=True)
    mask = torch.rand(7, 30) < 0.3
    expected = (left @ right.T).masked_fill(mask, -torch.inf).logsumexp(1)
    assert_same_with_gradients(log_sum_exp(left, right, mask.nonzero(as_tuple=True)), expected, left, right)


def test_a_row_that_is_wholly_masked_gets_no_gradient():
    left, right = torch.randn(1, 5, requires_grad=True), torch.randn(4, 5, requires_grad=True)
    total = log_sum_exp(left, right, torch.ones(1, 4).nonzero(as_tuple=True))
    assert total.isfinite()
    assert not any(gradient.any() for gradient in torch.autograd.grad(1000 * total, [left, right]))
