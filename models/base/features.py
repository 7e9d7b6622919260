"""The base of the factor models that learn from features, and so can score a user or an item with no rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import torch
from pydantic import PositiveFloat
from torch import Tensor

from penchant.conf.validation import Automatic
from penchant.datamodules.data.dataset import Needs
from penchant.models.base.abilities import Parts, Side
from penchant.models.base.factors import FactorModel, explain_by_history
from penchant.models.base.feature_prior import RIDGE, SIDES, add_priors
from penchant.models.base.model import Factors

FACTORS, FACTORS_FOR_TEXT, MAX_ROWS_FOR_TEXT = 64, 256, 500_000


class FeatureFactorModel(FactorModel):
    """A `FactorModel` whose factors are drawn towards the ones that `data.items` and `data.users` predict.

    A subclass adds that pull to its loss. After each epoch the regression is refitted, and those with no rows take
    its factors, so that all scoring works as it does without features.
    """

    class Settings(FactorModel.Settings):
        factors: Automatic[Factors]
        features: bool = True
        feature_regularization: PositiveFloat = RIDGE

    settings: Settings

    def needs(self) -> Needs:
        return Needs(self.feedback, sparse_features=self.settings.features, user_features=self.settings.features)

    def build(self) -> None:
        super().build()
        described = [side for side in SIDES if self.settings.features and self.data.features(side)]
        self.priors = add_priors(self, described, self.width)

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
        """The arguments of `FeaturePrior.regress`."""
        return self.factors_of(side), *self.priors[side].by_counts(self.settings.feature_regularization)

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

    @property
    def has_item_text(self) -> bool:
        """Text, or a vector, tells apart far more kinds of item than 64 factors can hold."""
        features = self.data.features("item") if self.settings.features else None
        return features is not None and any(column.kind in ("text", "vector") for column in features.encoder.columns)

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        is_small = self.data.user_count + self.data.item_count <= MAX_ROWS_FOR_TEXT
        yield "factors", FACTORS_FOR_TEXT if self.has_item_text and is_small else FACTORS
        yield from super().automatic_settings()
