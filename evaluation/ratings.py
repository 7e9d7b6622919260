"""The error of predicted ratings and labels."""

from copy import copy

import torch
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy
from torchmetrics.functional.classification import binary_auroc

from penchant.evaluation.bootstrap import GROUPS, groups_of, intervals, resampled_means
from penchant.evaluation.breakdown import Outcomes
from penchant.evaluation.evaluator import Scorer, sample
from penchant.evaluation.monitors import MONITORS

POWERS = {"rmse": 0.5, "mae": 1, "log_loss": 1}  # each metric is a power of a mean error
VALIDATION_ROWS = 200_000
EXAMPLES_PER_ROW = 10  # a prediction in torch takes about as long as this many steps of a kernel


class RatingEvaluator:
    """Every row counts. One whose user or item the model does not know gets the scorer's fallback."""

    higher_is_better = False

    def __init__(
        self, users: Tensor, items: Tensor, times: Tensor | None, values: Tensor, labels: bool, final: bool
    ) -> None:
        rows = sample(torch.arange(len(users), device=users.device), None if final else VALIDATION_ROWS)
        self.pairs, self.values = (users[rows], items[rows], None if times is None else times[rows]), values[rows]
        self.labels, self.final = labels, final
        self.monitor = MONITORS["labels" if labels else "ratings"]
        self.cost = float(EXAMPLES_PER_ROW * len(rows))

    def measure(self, scorer: Scorer) -> dict[str, float]:
        predicted, actual = scorer.predict(*self.pairs).double(), self.values.double()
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
        groups = groups_of(self.pairs[0])
        counts = groups.bincount(minlength=GROUPS)
        return {
            name: resampled_means(groups.bincount(errors, GROUPS), counts) ** POWERS[name]
            for name, errors in self.errors.items()
        }
