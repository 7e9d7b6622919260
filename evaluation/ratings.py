"""The error of predicted ratings and labels."""

from copy import copy

import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy
from torchmetrics.functional.classification import binary_auroc

from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError
from penchant.evaluation.bootstrap import GROUPS, groups_of, intervals, resampled_means
from penchant.evaluation.breakdown import Outcomes
from penchant.evaluation.evaluator import Scorer, sample

POWERS = {"rmse": 0.5, "mae": 1, "log_loss": 1}  # each metric is a power of a mean error
VALIDATION_ROWS = 200_000
EXAMPLES_PER_ROW = 10  # a prediction in torch takes about as long as this many steps of a kernel


class RatingEvaluator:
    """Measures predicted ratings or labels. A row whose user or item is unknown gets the scorer's fallback."""

    def __init__(self, rows: Interactions, labels: bool, monitor: str, final: bool) -> None:
        kept = sample(torch.arange(len(rows), device=rows.values.device), None if final else VALIDATION_ROWS)
        self.pairs = rows.seen.rows[kept], rows.seen.indices[kept], None if rows.times is None else rows.times[kept]
        self.contexts = () if rows.contexts is None else (rows.contexts[kept],)
        self.values, self.labels, self.monitor, self.final = rows.values[kept], labels, monitor, final
        self.cost = float(EXAMPLES_PER_ROW * len(kept))
        if monitor == "auc" and self.values.min() == self.values.max():
            raise InputError("eval.monitor=auc needs held-out rows with both labels. Give more rows, or use log_loss.")

    def measure(self, scorer: Scorer) -> dict[str, float]:
        predicted, actual = scorer.predict(*self.pairs, *self.contexts).double(), self.values.double()
        self.outcomes = Outcomes(*self.pairs[:2], predicted, actual)
        if self.labels:
            errors = {"log_loss": binary_cross_entropy(predicted.clamp(1e-7, 1 - 1e-7), actual, reduction="none")}
        else:
            errors = {"rmse": (predicted - actual).square(), "mae": (predicted - actual).abs()}
        results = {name: float(each.mean()) ** POWERS[name] for name, each in errors.items()}
        if self.labels and 0 < actual.mean() < 1:
            results["auc"] = float(binary_auroc(predicted, actual.long()))
        self.errors = errors
        return results | intervals(self.resamples()) | {"rows": len(actual)} if self.final else results

    def portable(self) -> RatingEvaluator:
        return copy(self)

    def resamples(self) -> dict[str, ndarray]:
        counts, totals = self.by_group()
        return {name: resampled_means(each, counts) ** POWERS[name] for name, each in totals.items()}

    def by_group(self) -> tuple[Tensor, dict[str, Tensor]]:
        groups = groups_of(self.pairs[0])
        totals = {name: groups.bincount(errors, GROUPS) for name, errors in self.errors.items()}
        return groups.bincount(minlength=GROUPS), totals
