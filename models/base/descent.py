"""Rating models that learn by SGD, one rating at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad
from torch.optim.lr_scheduler import ExponentialLR

from penchant import kernels
from penchant.conf.validation import Automatic
from penchant.datamodules.ratings import Ratings, RatingsDataModule
from penchant.kernels.features import Descent, Features, Loss, Weights
from penchant.models.base import spectral
from penchant.models.base.newton import newton_rows
from penchant.models.base.rating import RatingModel

# (learning rate, factor λ, bias λ). A sigmoid flattens the gradient, so it takes longer steps and less λ.
AUTOMATIC = {Loss.SQUARED: (0.01, 0.05, 0.05), Loss.SQUARED_SIGMOID: (0.2, 0.003, 0.002), Loss.LOG: (0.03, 0.03, 0.01)}
UNEXPLAINED = 0.6  # about the share of the ratings' variance that a trained model leaves
MIN_STEPS = 5000  # a tiny table needs more epochs to be learnt at all


class FeatureDescent(RatingModel):
    """Each rating costs `data_loss`, plus λ/2 ‖row‖² for each row that it touches."""

    class Settings(RatingModel.Settings):
        regularization: Automatic[NonNegativeFloat]
        bias_regularization: Automatic[NonNegativeFloat]
        item_biases: bool
        global_mean: bool = True
        learning_rate_decay: Annotated[float, Field(gt=0, le=1)] = 1

    settings: Settings
    datamodule = RatingsDataModule
    distributes = "merging"
    patience = 20  # the error is flat for a while, between learning the biases and the factors

    def build(self) -> None:
        super().build()
        self.scale.sigmoid = self.data_loss != Loss.SQUARED
        self.item_biases.requires_grad_(self.settings.item_biases)
        if self.settings.standardize and not self.full_batch:
            self.loss_limit = {Loss.SQUARED: 2.0, Loss.SQUARED_SIGMOID: 0.15, Loss.LOG: 3.0}[self.data_loss]
        self.default_epochs = max(self.default_epochs, MIN_STEPS // max(self.data.total_pairs, 1))

    @property
    def data_loss(self) -> Loss:
        return Loss.SQUARED

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        rate, factor_strength, bias_strength = AUTOMATIC[self.data_loss]
        if self.fused:
            yield "learning_rate", rate
        yield from super().automatic_settings()
        yield "regularization", factor_strength
        yield "bias_regularization", bias_strength

    def initialize(self) -> None:
        super().initialize()
        self.fit_scale((0, 1) if self.data_loss == Loss.LOG else None, self.settings.global_mean)
        if self.settings.factors and self.item_factors.requires_grad:
            # A factor that all users share gets the factors moving, and stands in for item biases where there are none.
            self.user_factors.data[:, 0] += 0.5 if self.settings.item_biases else 1
            if self.settings.factors > 1 and spectral.is_sparse(self.data):
                self._add_leading_factors()

    def _add_leading_factors(self) -> None:
        chance = self.scale.offset.sigmoid()
        targets = self.scale.targets(self.data.values) / (chance * (1 - chance) if self.scale.sigmoid else 1)
        rank = min(spectral.RANK, self.settings.factors - 1, self.data.item_count)
        users, items = spectral.leading_factors(self.data, targets, rank)
        self.user_factors.data[:, 1 : rank + 1] += users
        self.item_factors.data[:, 1 : rank + 1] += items

    def configure_optimizers(self) -> Any:
        optimizer, decay = super().configure_optimizers(), self.settings.learning_rate_decay
        return optimizer if decay == 1 else {"optimizer": optimizer, "lr_scheduler": ExponentialLR(optimizer, decay)}

    def cost(self, z: Tensor, ratings: Tensor) -> Tensor:
        targets = self.scale.targets(ratings)
        if self.data_loss == Loss.LOG:
            return binary_cross_entropy_with_logits(z, targets, reduction="sum")
        return (targets - (z.sigmoid() if self.scale.sigmoid else z)).square().sum() / 2

    def penalty(self, batch: Ratings) -> Tensor:
        factors = self.user_factors[batch.users].square().sum() + self.item_factors[batch.items].square().sum()
        biases = self.user_biases[batch.users].square().sum() + self.item_biases[batch.items].square().sum()
        return (self.settings.regularization * factors + self.settings.bias_regularization * biases) / 2

    def loss(self, batch: Ratings) -> Tensor:
        return self.cost(self.logits(batch.users, batch.items, batch.times), batch.values) + self.penalty(batch)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.offset = float(self.scale.offset)

    @cached_property
    def targets(self) -> Tensor:
        return kernels.in_pieces(self.scale.targets, self.data.values)

    def feature_weights(self) -> tuple[tuple[Tensor, Tensor, Tensor], float]:
        """The tables that `features` refer to, and their λ."""
        return (self.user_biases[:0], self.user_factors[:0], self.user_factors[:0]), 0.0

    def examples_of(self, batch: Ratings) -> tuple[Features, Tensor, Tensor]:
        """The kernel's inputs for a batch: the features, each rating's index in them, and the targets."""
        return Features(), batch.entries, self.targets

    def fused_step(self, batch: Ratings) -> float | Tensor:
        settings, (tables, feature_strength) = self.settings, self.feature_weights()
        weights = Weights(self.user_factors, self.item_factors, self.user_biases, self.item_biases, *tables)
        descent = Descent(
            self.data_loss,
            self.offset,
            self.learning_rate,
            settings.regularization,
            settings.bias_regularization,
            feature_strength,
            self.item_factors.requires_grad,
            settings.item_biases,
            torch.are_deterministic_algorithms_enabled(),
        )
        features, entries, targets = self.examples_of(batch)
        return kernels.feature_sgd(weights, features, batch.users, batch.items, entries, targets, descent, batch.seed)

    @cached_property
    def user_prior(self) -> tuple[Tensor, Tensor]:
        """The mean of the trained users' factors and bias, and how strongly a new user is drawn to it."""
        trained = torch.column_stack([self.user_factors, self.user_biases]).detach()[self.data.seen.counts > 0]
        variance, mean = torch.var_mean(trained, 0, correction=0)
        noise = (
            1
            if self.data_loss == Loss.LOG
            else UNEXPLAINED * self.scale.targets(self.data.values).var(correction=0) + 1e-6
        )
        return mean, noise / variance.clamp(min=1e-6)

    def fold_in(self, new_users: Self) -> None:
        """Fit new users' most likely factors and bias under `user_prior`.

        λ alone would shrink them too little, since early stopping also shrank the trained users.
        """
        data, (mean, precision) = new_users.data, self.user_prior
        rest, user_side, item_side = new_users.sides(data.seen.rows, data.seen.indices, data.times)
        partners, targets = pad(item_side, (0, 1), value=1), self.scale.targets(data.values)
        start = rest + (user_side * item_side).sum(1) + partners @ mean

        def derivatives(products: Tensor) -> tuple[Tensor, Tensor]:
            if self.data_loss == Loss.SQUARED:
                return targets - start - products, torch.ones_like(products)
            chance = (start + products).sigmoid()
            miss, slope = targets - chance, chance * (1 - chance)
            return (miss, slope) if self.data_loss == Loss.LOG else (miss * slope, slope * slope)

        rows = mean + newton_rows(
            data.seen.indptr, partners, derivatives, precision, precision.new_zeros(data.user_count)
        )
        new_users.user_factors.copy_(rows[:, :-1])
        new_users.user_biases.copy_(rows[:, -1])
