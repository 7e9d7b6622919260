"""Collaborative filtering by gradient descent."""

import torch

from penchant.models.descent import FeatureDescent


class CollaborativeFiltering(FeatureDescent, name="cf"):
    """ŷ = w_u·x_i + b_u, with W, X and b learnt together. Each rating costs

    ½ (ŷ − y)² + λ/2 (‖w_u‖² + ‖x_i‖²)
    """

    def initialize(self) -> None:
        super().initialize()
        if self.settings.factors and self.item_factors.requires_grad:
            with torch.no_grad():
                self.user_factors[:, 0] += 1  # a taste that all share, from which X learns what an item bias would
