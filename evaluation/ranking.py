"""Full-catalogue ranking of held-out positives."""

from copy import copy

import numpy as np
import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.interactions import Interactions
from penchant.evaluation.bootstrap import groups_of, intervals, resampled_means
from penchant.evaluation.breakdown import Outcomes
from penchant.evaluation.evaluator import Scorer, sample
from penchant.evaluation.ranking_metrics import RANKING_METRICS
from penchant.kernels import Sparse

WHOLE_LIST_METRICS = "auc", "percentile_rank"
VALIDATION_USERS = 5000
USERS_AT_ONCE = 2**16
SCORES_PER_EXAMPLE = 60  # top-k scores about this many pairs in the time of one SGD step
DENSE_SCORES, DENSE_USERS = 20_000_000, (100, 1000)  # bounds on the sample that has every item ranked


class RankingEvaluator:
    """Measures top-k lists against held-out positives.

    Seen items are masked before the cut-off. An item that the model does not know is a miss. Users with no training
    rows are left out.
    """

    def __init__(
        self,
        rows: Interactions,
        seen: Sparse,
        warm: Tensor,
        popularity: Tensor,
        cutoffs: list[int],
        monitor: str,
        final: bool,
        among: Tensor | None = None,
    ) -> None:
        """Choose the users to measure.

        Args:
            rows: The held-out rows.
            seen: Each user's items to leave out of their list.
            warm: A mask of the users whom the model knows.
            popularity: Each item's count of positives in training.
            cutoffs: The list lengths to measure at.
            monitor: The metric that picks the best epoch.
            final: Whether to measure every metric for every user, and not just a sample.
            among: A mask of the only items to rank.
        """
        self.among = among
        self.positives = rows.positives
        self.values = rows.values[rows.is_positive(rows.values)]
        self.triples = rows.triples
        self.seen, self.popularity, self.item_count = seen, popularity, len(popularity)
        self.cutoffs, self.monitor, self.final = cutoffs, monitor, final
        users = ((self.positives.counts > 0)[: len(warm)] & warm).nonzero().squeeze(1)
        self.users = sample(users, None if final else VALIDATION_USERS)
        self.groups = groups_of(self.users)
        self.cost = len(self.users) * self.item_count / SCORES_PER_EXAMPLE
        self.cost += DENSE_SCORES * (monitor in WHOLE_LIST_METRICS)

    def measure(self, scorer: Scorer) -> dict[str, float]:
        names = RANKING_METRICS.keys() if self.final else ("ndcg", "recall", self.monitor.partition("@")[0])
        kinds = {name: kind for name, kind in RANKING_METRICS.items() if name in names}
        metrics = {f"{name}@{k}": kind(k).to(self.users.device) for k in self.cutoffs for name, kind in kinds.items()}
        listed = torch.zeros_like(self.positives.indices, dtype=torch.bool)
        exposure = self.positives.indptr.new_zeros(len(self.cutoffs), self.item_count)
        for users, groups in zip(self.users.split(USERS_AT_ONCE), self.groups.split(USERS_AT_ONCE), strict=True):
            lists = scorer.top_k(users, max(self.cutoffs), self.seen, self.among)[0]
            for counts, k in zip(exposure, self.cutoffs, strict=True):
                counts += (lists[:, :k].flatten() + 1).bincount(minlength=self.item_count + 1)[1:]
            found = kernels.find(self.positives, users, lists)
            hits, relevant = found >= 0, self.positives.counts[users]
            listed[found[hits]] = True
            for metric in metrics.values():
                metric.update(hits, relevant, groups)
        self.metrics = metrics
        results = {name: float(metric.compute()) for name, metric in metrics.items()}
        results |= self._pairwise_accuracy(scorer)
        if self.final or self.monitor in WHOLE_LIST_METRICS:
            results |= self._whole_list_metrics(scorer)
        if self.final:
            positives, entries = self.positives.take(self.users)
            self.outcomes = Outcomes(self.users[positives.rows], positives.indices, listed[entries])
            results |= self._coverage_and_bias(exposure, positives.indices)
            results |= intervals(self.resamples()) | {"users": len(self.users)}
        return results

    def portable(self) -> RankingEvaluator:
        evaluator = copy(self)
        asked = torch.isin(torch.arange(len(self.positives.counts), device=self.users.device), self.users)
        evaluator.positives, evaluator.seen = (rows.where(asked[rows.rows]) for rows in (self.positives, self.seen))
        evaluator.values = self.values[asked[self.positives.rows]]
        return evaluator

    def resamples(self) -> dict[str, np.ndarray]:
        return {name: resampled_means(metric.totals, metric.users) for name, metric in self.metrics.items()}

    def by_group(self) -> tuple[Tensor, dict[str, Tensor]]:
        return next(iter(self.metrics.values())).users, {name: metric.totals for name, metric in self.metrics.items()}

    def _coverage_and_bias(self, exposure: Tensor, relevant_items: Tensor) -> dict[str, float]:
        """The share of the catalogue that is listed, and its popularity over that of the held-out positives."""
        usual = float(self.popularity[relevant_items[relevant_items < self.item_count]].double().sum()) / len(
            relevant_items
        )
        results = {}
        for counts, k in zip(exposure.double(), self.cutoffs, strict=True):
            results[f"coverage@{k}"] = float((counts > 0).double().mean())
            if usual and counts.any():
                results[f"popularity_bias@{k}"] = float(counts @ self.popularity.double() / counts.sum()) / usual
        return results

    def _pairwise_accuracy(self, scorer: Scorer) -> dict[str, float]:
        if self.triples is None:
            return {}
        known = torch.isin(self.triples[0], self.users) & (self.triples[1:] < self.item_count).all(0)
        users, preferred, other = self.triples[:, known]
        margins = scorer.predict(users, preferred) - scorer.predict(users, other)
        return {"pairwise_accuracy": float((margins.sign().mean() + 1) / 2)} if len(users) else {}

    def _whole_list_metrics(self, scorer: Scorer) -> dict[str, float]:
        """AUC, averaged over users, and Hu's expected percentile rank, weighted by value. Ties count half."""
        users = sample(self.users, int(np.clip(DENSE_SCORES // self.item_count, *DENSE_USERS)))
        positives, values, history = kernels.moved((self.positives, self.values, self.seen), "cpu")
        areas, percentiles, weights = [], [], []
        excluded = np.empty(0, int) if self.among is None else np.flatnonzero(~self.among.numpy(force=True))
        for some_users in users.split(max(1, 2**22 // self.item_count)):
            for user, scores in zip(some_users.tolist(), scorer.score_all(some_users).cpu().numpy(), strict=True):
                entries = slice(*positives.indptr[user : user + 2].tolist())
                relevant_items = positives.indices[entries].numpy()
                known = relevant_items < self.item_count
                seen = history.indices[slice(*history.indptr[user : user + 2].tolist())].numpy()
                positive_scores = scores[relevant_items[known]]
                others = np.delete(scores, np.concatenate([seen, excluded, relevant_items[known]]))
                if len(positive_scores) and len(others):
                    others_above = _count_above(others, positive_scores)
                    above = others_above + _count_above(positive_scores, positive_scores) - 0.5
                    areas.append(1 - others_above.mean() / len(others))
                    percentiles.append(above / (len(others) + len(positive_scores) - 1))
                    weights.append(values[entries].numpy()[known])
        if not areas:
            return {}
        rank = np.average(np.concatenate(percentiles), weights=np.concatenate(weights))
        return {"auc": float(np.mean(areas)), "percentile_rank": float(rank), "auc_users": len(areas)}


def _count_above(scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """How many of the scores are above each level. A tie counts half."""
    ordered = np.sort(scores)
    return len(scores) - (ordered.searchsorted(levels, "left") + ordered.searchsorted(levels, "right")) / 2
