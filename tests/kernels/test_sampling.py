import pytest
import scipy.stats
import torch

from penchant import kernels
from tests.support import sparse

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seen_count", [3, 38])
def test_draws_follow_the_named_distribution_over_unseen_items(weighted, seen_count):
    weights = torch.randint(1, 30, (40,)).float() if weighted else torch.ones(40)
    weights[5] *= not weighted
    seen = torch.zeros(3, 40, dtype=torch.bool)
    seen[0, 0], seen[1, :seen_count], seen[2, 39] = True, True, True
    history = sparse(seen)
    users, positives, negatives = kernels.sample_triples(
        history, history, torch.tensor([2, 1, 0]).int(), weights if weighted else None, 40, 2000, seed=3
    )
    assert users.tolist() == [2] + [1] * seen_count + [0]
    assert [positives[0], *sorted(positives[1:-1]), positives[-1]] == [39, *range(seen_count), 0]
    for user in range(3):
        counts = torch.bincount(negatives[users == user].ravel(), minlength=40).double()
        chances = (weights * ~seen[user]).double()
        assert counts[chances == 0].sum() == 0
        expected = chances / chances.sum() * counts.sum()
        assert scipy.stats.chisquare(counts[chances > 0], expected[chances > 0]).pvalue > 1e-3


def test_a_seen_item_that_is_not_a_positive_is_on_neither_side():
    positives, seen = sparse([[1, 0, 0]]), sparse([[1, 1, 0]])
    _, positives, negatives = kernels.sample_triples(positives, seen, torch.tensor([0]).int(), None, 3, 100, seed=0)
    assert positives.tolist() == [0]
    assert negatives.unique().tolist() == [2]
