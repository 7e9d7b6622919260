"""Collaborative filtering by gradient descent."""

from functools import cached_property
from typing import Literal

from torch import Tensor

from penchant.datamodules.ratings import Ratings
from penchant.errors import InputError
from penchant.models.base.descent import FeatureDescent

MIN_PRECISION = 1e-3  # with λ = 0, a new user's few ratings would leave their weights undetermined


class CollaborativeFiltering(FeatureDescent, name="cf"):
    """ŷ = w_u·x_i + b_u, with W, X and b learnt together. With `penalty=per_rating`, each rating costs

        ½ (ŷ − y)² + λ/2 (‖w_u‖² + ‖x_i‖²)

    With `penalty=per_row`, the whole loss is the textbook's ½ Σ (ŷ − y)² + λ/2 (‖W‖² + ‖X‖²).
    """

    class Settings(FeatureDescent.Settings):
        penalty: Literal["per_rating", "per_row"]

    settings: Settings

    def build(self) -> None:
        if self.fused and self.settings.penalty == "per_row":
            raise InputError("The fused kernel has no model.penalty=per_row. Set model.optimizer=descent, or adam.")
        super().build()

    def penalty(self, batch: Ratings) -> Tensor:
        settings = self.settings
        if settings.penalty == "per_rating":
            return super().penalty(batch)
        factors = self.user_factors.square().sum() + self.item_factors.requires_grad * self.item_factors.square().sum()
        biases = self.user_biases.square().sum() + self.item_biases.square().sum()
        share = len(batch) / len(self.data)
        return share * (settings.regularization * factors + settings.bias_regularization * biases) / 2

    @cached_property
    def user_prior(self) -> tuple[Tensor, Tensor]:
        """With λ charged once a row, a new user is fitted by the training loss itself."""
        settings = self.settings
        if settings.penalty == "per_rating":
            return super().user_prior
        strengths = [settings.regularization] * self.user_factors.shape[1] + [settings.bias_regularization]
        precision = self.user_biases.new_tensor(strengths).clamp(min=MIN_PRECISION)
        return precision.new_zeros(len(precision)), precision
