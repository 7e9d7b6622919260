"""Collaborative filtering by gradient descent."""

from penchant.models.base.descent import FeatureDescent


class CollaborativeFiltering(FeatureDescent, name="cf"):
    """ŷ = w_u·x_i + b_u, with W, X and b learnt together. Each rating costs

    ½ (ŷ − y)² + λ/2 (‖w_u‖² + ‖x_i‖²)
    """
