"""Ranking metrics at a cut-off, averaged over users.

Each takes `hits`, a (users, at least k) mask of the ranked list, and each user's count of relevant items.
The retrieval metrics in torchmetrics need every item's score, and loop over the users.
"""

import torch
from torch import Tensor
from torchmetrics import Metric

from penchant.evaluation.bootstrap import GROUPS


class RankingMetric(Metric):
    higher_is_better = True
    full_state_update = False
    totals: Tensor  # for each group of users, as the bootstrap takes them
    users: Tensor

    def __init__(self, k: int) -> None:
        super().__init__(sync_on_compute=False)  # ranks pool their lists before they are measured
        self.k = k
        self.add_state("totals", torch.zeros(GROUPS, dtype=torch.float64, device="cpu"), dist_reduce_fx="sum")
        self.add_state("users", torch.zeros(GROUPS, dtype=torch.int64, device="cpu"), dist_reduce_fx="sum")

    def per_user(self, hits: Tensor, relevant: Tensor, ranks: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, hits: Tensor, relevant: Tensor, groups: Tensor | None = None) -> None:
        groups = torch.zeros_like(relevant) if groups is None else groups
        ranks = torch.arange(1, self.k + 1, device=hits.device, dtype=torch.float64)
        self.totals.index_add_(0, groups, self.per_user(hits[:, : self.k].double(), relevant, ranks))
        self.users += groups.bincount(minlength=GROUPS)

    def compute(self) -> Tensor:
        return self.totals.sum() / self.users.sum()


class Precision(RankingMetric):
    def per_user(self, hits: Tensor, relevant: Tensor, ranks: Tensor) -> Tensor:
        return hits.sum(1) / self.k


class Recall(RankingMetric):
    def per_user(self, hits: Tensor, relevant: Tensor, ranks: Tensor) -> Tensor:
        return hits.sum(1) / relevant


class NDCG(RankingMetric):
    def per_user(self, hits: Tensor, relevant: Tensor, ranks: Tensor) -> Tensor:
        gains = 1 / torch.log2(ranks + 1)
        return (hits * gains).sum(1) / gains.cumsum(0)[relevant.clamp(max=self.k) - 1]


class MAP(RankingMetric):
    """Average precision is divided by min(relevant, k), so that a perfect list scores 1."""

    def per_user(self, hits: Tensor, relevant: Tensor, ranks: Tensor) -> Tensor:
        return (hits * hits.cumsum(1) / ranks).sum(1) / relevant.clamp(max=self.k)


class MRR(RankingMetric):
    def per_user(self, hits: Tensor, relevant: Tensor, ranks: Tensor) -> Tensor:
        return (hits / ranks).amax(1)


class HitRate(RankingMetric):
    def per_user(self, hits: Tensor, relevant: Tensor, ranks: Tensor) -> Tensor:
        return hits.amax(1)


RANKING_METRICS = {"ndcg": NDCG, "recall": Recall, "precision": Precision, "map": MAP, "mrr": MRR, "hit_rate": HitRate}
