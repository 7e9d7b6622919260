from collections import Counter
from itertools import permutations

import numpy as np
import torch

from penchant import kernels
from penchant.kernels.cpu.logistic import exp
from tests.support import sparse


def test_group_by_is_a_stable_sort(backend):
    keys = torch.randint(0, 50, (30_000,)).int()
    indptr, [order] = kernels.group_by(keys, 52, torch.arange(len(keys)))
    assert torch.equal(order, keys.argsort(stable=True))
    assert torch.equal(indptr.diff(), torch.bincount(keys, minlength=52))


def test_sparse_lookups_match_the_dense_matrix(backend):
    mask = torch.rand(12, 30) < torch.linspace(0, 1, 12)[:, None]
    entries = torch.where(mask, mask.ravel().cumsum(0).view_as(mask) - 1, -1)
    assert torch.equal(kernels.find(sparse(mask), torch.arange(12), torch.arange(30).expand(12, 30)), entries)
    rows = torch.tensor([7, 0, 7, 11])
    taken, where = sparse(mask).take(rows)
    torch.testing.assert_close(taken, sparse(mask[rows]))
    assert torch.equal(where, entries[rows][mask[rows]])


def test_exp_is_accurate():
    points = np.linspace(-30, 30, 601, dtype=np.float32)
    np.testing.assert_allclose([exp(x) for x in points], np.exp(points.astype(float)), rtol=3e-6)


def test_offsets_are_64_bit():
    """The table is never touched before its last row, so it takes almost no memory."""
    rows = 2**31 // 8 + 1
    users, items = kernels.new_table(rows, 8), torch.eye(2, 8)
    triple = (torch.tensor(ids).int() for ids in ([rows - 1], [0], [[1]]))
    kernels.pairwise_sgd(users, items, *triple, 1.0, (0, 0, 0), seed=0)
    assert users[-1, :2].tolist() == [0.5, -0.5]


def test_a_long_row_is_shuffled_with_no_trace_of_its_order(backend):
    _, columns, _ = kernels.shuffle_rows(sparse([[1] * 5000]), torch.tensor([0]).int(), seed=0)
    assert columns.sort().values.tolist() == list(range(5000))
    with_place_and_next = torch.stack([columns[:-1], torch.arange(4999), columns[1:]]).float().corrcoef()
    assert with_place_and_next[0, 1:].abs().max() < 0.05


def test_rows_are_shuffled_evenly_and_stay_whole(backend):
    matrix, orders = sparse([[0] * 4, [0, 1, 0, 0], *[[1, 0, 1, 1]] * 100]), Counter()
    for seed in range(6):
        rows, columns, entries = kernels.shuffle_rows(matrix, torch.arange(102).flip(0).int(), seed)
        assert rows.tolist() == [*torch.arange(101, 1, -1).repeat_interleave(3).tolist(), 1]
        assert torch.equal(columns, matrix.indices[entries])
        orders.update(map(tuple, columns[:-1].view(-1, 3).tolist()))
    assert orders.keys() == set(permutations([0, 2, 3]))
    assert min(orders.values()) > 70
