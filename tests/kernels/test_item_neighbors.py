import pandas as pd
import pytest
import torch

from penchant import kernels
from tests.support import sparse

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("pearson", [True, False])
def test_matches_dense_similarities(pearson):
    mask, ratings = torch.rand(300, 90) < torch.linspace(0, 0.6, 90), torch.randn(300, 90)
    shared = mask.T.float() @ mask.float()
    if pearson:
        dense = torch.tensor(pd.DataFrame(ratings.where(mask, torch.nan).numpy()).corr().to_numpy()).float()
    else:
        dense = torch.cosine_similarity((ratings * mask).T[:, None], (ratings * mask).T[None], dim=2)
    dense = (dense.nan_to_num() * shared / (shared + 10)).clamp(min=0).fill_diagonal_(0)
    matrices = sparse(mask), ratings[mask], sparse(mask.T), ratings.T[mask.T]
    neighbors, similarities = kernels.item_neighbors(*matrices, 30, 10.0, pearson)
    torch.testing.assert_close(similarities, dense.topk(30).values, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(
        similarities, dense.gather(1, neighbors.long().clamp(min=0)) * (neighbors >= 0), atol=1e-5, rtol=1e-4
    )


def test_a_very_long_history_counts_as_several(monkeypatch):
    monkeypatch.setattr(kernels, "MAX_HISTORY", 3)
    mask = torch.tensor([[1, 1, 1, 1, 1, 1, 1], [0] * 7, [1, 0, 0, 0, 0, 0, 1]]).bool()
    neighbors, _ = kernels.item_neighbors(sparse(mask), torch.ones(9), sparse(mask.T), torch.ones(9), 3, 0.0, False)
    assert [set(row) - {-1} for row in neighbors.tolist()] == [{1, 6}, {0}, {3}, {2}, {5, 6}, {4, 6}, {0, 4, 5}]


@pytest.mark.parametrize("density", [0.004, 0.1])
def test_a_few_neighbors_of_many_items_with_ties(density):
    mask = (torch.rand(200, 300) < density).repeat(1, 2)
    columns = mask.double()
    dense = (columns.T @ columns / columns.sum(0).outer(columns.sum(0)).sqrt()).nan_to_num().fill_diagonal_(0)
    ones = torch.ones(int(mask.sum()))
    neighbors, similarities = kernels.item_neighbors(sparse(mask), ones, sparse(mask.T), ones, 4, 0.0, False)
    torch.testing.assert_close(similarities, dense.topk(4).values.float())
    torch.testing.assert_close(similarities, dense.gather(1, neighbors.long().clamp(min=0)).float() * (neighbors >= 0))


@pytest.mark.parametrize("backend", ["numba"], indirect=True)
def test_users_with_one_weight_each_among_items_past_16_bits():
    mask, weights = torch.rand(40, 12) < 0.5, torch.rand(40, 1) + 0.5
    columns = torch.nn.functional.normalize(mask * weights, dim=0)
    wide = torch.nn.functional.pad(mask * weights, (2**16 - 6, 0))
    by_user, by_item = sparse(wide), sparse(wide.T)
    _, similarities = kernels.item_neighbors(by_user, wide[wide > 0], by_item, wide.T[wide.T > 0], 3, 0.0, False)
    torch.testing.assert_close(similarities[-12:], (columns.T @ columns).fill_diagonal_(0).topk(3).values)
