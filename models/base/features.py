"""Factors that features predict (Agarwal and Chen 2009), so that a user or an item with no rows has some too."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from penchant import kernels
from penchant.conf.validation import Automatic
from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.features.matrix import FeatureMatrix
from penchant.errors import InputError
from penchant.models.base.abilities import Parts, Side
from penchant.models.base.factors import FactorModel, explain_by_history
from penchant.models.base.model import Factors

FEWEST_STEPS, MOST_STEPS = 2, 8  # of conjugate gradients, in an epoch
FACTORS, FACTORS_FOR_TEXT, MAX_ROWS_FOR_TEXT = 64, 256, 500_000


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


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return left.flatten() @ right.flatten()


class FeatureFactorModel(FactorModel):
    """A `FactorModel` whose factors are drawn towards the ones that `data.items` and `data.users` predict.

    A subclass adds that pull to its loss. After each epoch the regression is refitted, and those with no rows take
    its factors, so that all scoring works as it does without features.
    """

    class Settings(FactorModel.Settings):
        factors: Automatic[Factors]
        features: bool = True
        feature_regularization: PositiveFloat = 0.3

    settings: Settings

    def needs(self) -> Needs:
        return Needs(self.feedback, sparse_features=self.settings.features)

    def build(self) -> None:
        super().build()
        sides: list[Side] = ["user", "item"]
        self.priors = {
            side: FeaturePrior(self.data, side, self.width)
            for side in sides
            if self.settings.features and self.data.features(side)
        }
        for side, prior in self.priors.items():
            self.add_module(f"{side}_prior", prior)
        if self.data.shard and "user" in self.priors:
            raise InputError("data.users works on one device only. Set trainer.devices=1.")

    def initialize(self) -> None:
        super().initialize()
        self.place_cold()

    def warm_start(self, old: Self) -> None:
        """New users and items start from their features."""
        super().warm_start(old)
        self.clear_caches()
        for side, prior in self.priors.items():
            new = len(old.factors_of(side))
            self.factors_of(side).data[new:] += prior.means[new:]
        self.place_cold()

    def factors_of(self, side: Side) -> Tensor:
        return self.user_factors if side == "user" else self.item_factors

    def regression(self, side: Side) -> tuple[Tensor, Tensor, float]:
        """The arguments of `FeaturePrior.regress`. Factors that rest on more rows count for more."""
        importance = self.priors[side].counts.sqrt()
        ridge = self.settings.feature_regularization * float(importance[importance > 0].mean())
        return self.factors_of(side), importance, ridge

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_end(outputs, batch, batch_idx)
        if batch_idx + 1 == self.trainer.num_training_batches:  # `on_train_epoch_end` comes after validation
            with torch.no_grad():
                for side, prior in self.priors.items():
                    prior.regress(*self.regression(side))
            self.place_cold()

    def place_cold(self) -> None:
        """Give those with no rows the factors that their features predict."""
        for side, prior in self.priors.items():
            self.factors_of(side).data[prior.is_cold] = prior.means[prior.is_cold]

    @cached_property
    def trained_items(self) -> Tensor | None:
        """A mask of the items with rows, if others are scored from features. Only these are negatives."""
        return self.data.item_counts > 0 if "item" in self.priors and self.priors["item"].is_cold.any() else None

    def described(self, side: Side) -> Tensor | None:
        return self.priors[side].features.described if side in self.priors else None

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        """By feature for an item or a user with no rows, and otherwise by the user's history."""
        users, items, *_ = self.vectors()
        sides: list[tuple[Side, int, Tensor]] = [("item", item, users[user]), ("user", user, items[item])]
        for side, row, partner in sides:
            if side in self.priors and self.priors[side].is_cold[row]:
                vector, factors = (items if side == "item" else users)[row], self.factors_of(side)[row]
                parts = self.priors[side].parts(row, partner * vector.norm() / factors.norm().clamp(min=1e-12))
                return parts | {"remainder": float(users[user] @ items[item]) - sum(parts.values())}
        return self.explain_by_history(user, item)

    def explain_by_history(self, user: int, item: int) -> Parts:
        return explain_by_history(self.vectors(), self.data.positives, user, item)

    @property
    def width(self) -> int:
        return FACTORS if self.settings.factors is None else self.settings.factors

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        """Text tells apart far more kinds of item than 64 factors can hold."""
        data, features = self.data, self.data.features("item") if self.settings.features else None
        has_text = features and any(column.kind in ("text", "vector") for column in features.encoder.columns)
        yield (
            "factors",
            FACTORS_FOR_TEXT if has_text and data.user_count + data.item_count <= MAX_ROWS_FOR_TEXT else FACTORS,
        )
        yield from super().automatic_settings()
