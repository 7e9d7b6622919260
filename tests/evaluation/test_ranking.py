import numpy as np
import pytest
import sklearn.metrics
import torch
from torchmetrics.functional import retrieval

from penchant.evaluation.ranking import RankingEvaluator
from penchant.models import Model
from penchant.models.base.ranker import Ranker
from tests.support import interactions, sparse


class Lookup(Model):
    def score(self, users, items):
        return self.table[users, items]


def scorer(scores):
    model = Lookup().attach(interactions(torch.ones(scores.shape)))
    model.table = scores
    return Ranker(model)


def test_metrics_match_outside_implementations():
    scores, draws = 1 + torch.rand(25, 60), torch.rand(25, 60)
    seen, positives = draws < 0.3, draws > 0.85
    evaluator = RankingEvaluator(
        interactions(positives),
        sparse(seen),
        torch.ones(25, dtype=torch.bool),
        torch.ones(60),
        [10, 20],
        "ndcg@10",
        final=True,
    )
    ours = evaluator.measure(scorer(scores))
    lists = [(scores[user][~seen[user]], positives[user][~seen[user]]) for user in range(25) if positives[user].any()]

    def average_precision(s, y):
        """torchmetrics divides by the hits."""
        return retrieval.retrieval_average_precision(s, y, top_k=10) * y[s.topk(10).indices].sum() / min(y.sum(), 10)

    oracles = {
        "precision@10": lambda s, y: retrieval.retrieval_precision(s, y, top_k=10),
        "recall@20": lambda s, y: retrieval.retrieval_recall(s, y, top_k=20),
        "mrr@10": lambda s, y: retrieval.retrieval_reciprocal_rank(s, y, top_k=10),
        "hit_rate@10": lambda s, y: retrieval.retrieval_hit_rate(s, y, top_k=10),
        "map@10": average_precision,
        "ndcg@10": lambda s, y: sklearn.metrics.ndcg_score(y[None], s[None], k=10),
        "auc": lambda s, y: sklearn.metrics.roc_auc_score(y, s),
    }
    for name, oracle in oracles.items():
        assert ours[name] == pytest.approx(np.mean([float(oracle(*each)) for each in lists]), abs=1e-6), name


def test_a_worked_example_with_a_cold_user_and_an_unknown_item():
    """User 0 has seen item 0, and has the positives 2 (value 1), 4 (value 3) and 5, which the model does not know."""
    positives, seen = interactions([[0, 0, 1, 0, 3, 1], [1, 0, 0, 0, 0, 0]]), sparse([[1, 0, 0, 0, 0], [0] * 5])
    evaluator = RankingEvaluator(
        positives, seen, torch.tensor([True, False]), torch.tensor([9.0, 6, 1, 2, 5]), [10, 20], "ndcg@10", final=True
    )
    metrics = evaluator.measure(scorer(torch.tensor([[9.0, 4, 3, 2, 1], [0] * 5])))
    expected = {
        "recall@10": 2 / 3,
        "precision@10": 0.2,
        "mrr@10": 0.5,
        "auc": 0.25,
        "percentile_rank": (1 / 3 + 3) / 4,
        "coverage@10": 4 / 5,
        "popularity_bias@10": ((6 + 1 + 2 + 5) / 4) / ((1 + 5 + 0) / 3),
        "users": 1,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
