"""The regression from features to factors (Agarwal and Chen 2009)."""

from collections import Counter
from functools import cached_property

import torch
from torch import Tensor, nn

from penchant import kernels
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.features.matrix import FeatureMatrix
from penchant.errors import InputError
from penchant.models.base.abilities import Parts, Side
from penchant.models.base.model import Model

FEWEST_STEPS, MOST_STEPS = 2, 8  # of conjugate gradients, in an epoch
RIDGE = 0.3  # for features of unit length, and rows of importance 1
SIDES: tuple[Side, Side] = "user", "item"


class FeaturePrior(nn.Module):
    """The factors xW that one side's features x predict. W is a ridge regression of the trained factors on x."""

    weights: Tensor  # W: (features, factors)

    def __init__(self, data: Interactions, side: Side, factors: int) -> None:
        super().__init__()
        self.data, self.side = data, side
        self.register_buffer("weights", torch.zeros(len(self.features.names), factors))

    @property
    def features(self) -> FeatureMatrix:
        features = self.data.features(self.side)
        assert features is not None
        return features

    @cached_property
    def counts(self) -> Tensor:
        return self.data.item_counts if self.side == "item" else self.data.seen.counts

    @cached_property
    def is_trained(self) -> Tensor:
        """A mask of those with both features and rows."""
        return self.features.described & (self.counts > 0)

    @cached_property
    def is_cold(self) -> Tensor:
        """A mask of those with features and no rows."""
        return self.features.described & (self.counts == 0)

    @cached_property
    def means(self) -> Tensor:
        """xW: (rows, factors)"""
        return self.features.times(self.weights)

    @cached_property
    def _transposed(self) -> tuple[kernels.Sparse, Tensor]:
        return kernels.transposed(self.features.rows, len(self.weights), self.features.values)

    def regress(self, factors: Tensor, importance: Tensor, ridge: float) -> None:
        """Move W towards the minimum of Σ importance·‖factors − xW‖² + ridge·‖W‖², over the trained rows.

        The factors change little in an epoch, so a few conjugate-gradient steps from the last W keep up with them.
        """
        columns, values = self._transposed
        weighted = values * (importance * self.is_trained).index_select(0, columns.indices)
        diagonal = (columns.sum_rows(weighted * values) + ridge)[:, None]
        residual = columns.times(factors - self.means, weighted).sub_(self.weights, alpha=ridge)
        direction = residual / diagonal
        size = _dot(residual, direction)
        for _ in range(self._steps):
            moved = self.features.times(direction)
            bent = columns.times(moved, weighted).add_(direction, alpha=ridge)
            stride = (size / _dot(direction, bent)).nan_to_num(0, 0, 0)
            self.weights.addcmul_(direction, stride)
            self.means.addcmul_(moved, stride)
            scaled = residual.addcmul_(bent, -stride) / diagonal
            previous, size = size, _dot(residual, scaled)
            direction = scaled.addcmul_(direction, (size / previous).nan_to_num(0, 0, 0))

    def by_counts(self, ridge: float = RIDGE) -> tuple[Tensor, float]:
        """An importance for `regress` that grows with the rows that the factors rest on, and a ridge on its scale."""
        importance = self.counts.sqrt()
        return importance, ridge * float(importance[importance > 0].mean())

    @cached_property
    def _steps(self) -> int:
        """As many as take a fraction of the time of an epoch. Every rank must take the same number."""
        work = len(self.features.values) + 4 * len(self.weights)
        return min(max(int(self.data.item_counts.sum()) // work, FEWEST_STEPS), MOST_STEPS)

    def distance(self, factors: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """½ Σ ‖factors − xW‖² over the trained ones among `rows`, whose factors these are."""
        return self.is_trained[rows].float() @ (factors - self.means[rows]).square().sum(1) / 2

    def parts(self, row: int, partner: Tensor) -> Parts:
        """Each feature's part of xW·partner."""
        entries = slice(*self.features.rows.indptr[row : row + 2].tolist())
        numbers, parts = self.features.rows.indices[entries], Counter[str]()
        products = self.features.values[entries] * (self.weights[numbers] @ partner)
        for number, product in zip(numbers.tolist(), products.tolist(), strict=True):
            parts[self.features.names[number]] += product
        return dict(parts.most_common())


def add_priors(model: Model, sides: list[Side], factors: int) -> dict[Side, FeaturePrior]:
    """Make a prior for each side, as the model's submodules `user_regression` and `item_regression`."""
    if model.data.shard and "user" in sides:
        raise InputError("data.users works on one device only. Set trainer.devices=1.")
    priors = {side: FeaturePrior(model.data, side, factors) for side in sides}
    for side, prior in priors.items():
        model.add_module(f"{side}_regression", prior)
    return priors


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return left.flatten() @ right.flatten()
