import numpy as np
import pytest
import scipy.linalg
import torch

import penchant
from penchant.models.ease import related_blocks
from tests.support import plays

SETTINGS = {"regularization": 2.0, "dropout": 0.3, "user_damping": 0.6, "popularity": 0.2, "epochs": 1}


def ridge_weights(positives):
    """B, from one ridge regression for each item."""
    scaled, counts = positives / positives.sum(1, keepdims=True) ** 0.3, positives.sum(0)
    weights = np.zeros((len(counts), len(counts)))
    for item in range(len(counts)):
        others = np.arange(len(counts)) != item
        inputs = scaled[:, others]
        penalty = np.diag(2.0 + 0.3 * (inputs**2).sum(0))
        weights[others, item] = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ scaled[:, item])
    return weights


def check_scores(model, positives, weights):
    counts = positives.sum(0)
    expected = positives @ (weights * (counts / counts[:, None]) ** 0.2)
    lists = model.recommend(k=len(counts), exclude_seen=False)
    assert len(lists) == expected.size
    np.testing.assert_allclose(lists.score, expected[lists.user, lists["item"]], atol=1e-5)
    np.testing.assert_allclose(lists.score, -np.sort(-expected).ravel(), atol=1e-5)
    np.testing.assert_allclose(model.model.score_all(torch.arange(len(positives))), expected, atol=1e-5)


@pytest.mark.parametrize("neighbors", [25, 6])
def test_each_item_keeps_the_largest_weights_of_its_ridge_regression(neighbors):
    positives = (plays(60, 25).toarray() > 0).astype(float)
    model = penchant.fit("ease", scipy.sparse.csr_array(positives), neighbors=neighbors, **SETTINGS)
    weights = ridge_weights(positives)
    weights *= abs(weights) >= np.sort(abs(weights), 0)[-neighbors]
    assert (weights < 0).any()
    check_scores(model, positives, weights)
    np.testing.assert_allclose(model.similar(3, k=2).score, np.sort(weights[:, 3])[:-3:-1], atol=1e-5)


def test_blocks_are_exact_when_they_can_hold_whole_communities():
    random = np.random.default_rng(0)
    positives = scipy.linalg.block_diag(*[np.maximum(random.random((20, 5)) < 0.5, np.eye(20, 5)) for _ in range(20)])
    positives = positives[positives.any(1)][:, random.permutation(100)]
    model = penchant.fit("ease", scipy.sparse.csr_array(positives), block_size=60, **SETTINGS)
    check_scores(model, positives, ridge_weights(positives))


def test_each_item_with_a_positive_is_a_target_of_one_block():
    torch.manual_seed(0)
    popularity = torch.randint(0, 5, (200,)).float()
    blocks = related_blocks(torch.randint(-1, 200, (200, 6)).int(), torch.rand(200, 6), popularity, 30)
    assert all(len(items.unique()) == 30 and popularity[items].all() for items, _ in blocks)
    targets = torch.cat([items[-count:] for items, count in blocks])
    assert targets.sort().values.equal(popularity.nonzero().squeeze(1))
