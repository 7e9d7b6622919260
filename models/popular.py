"""The baseline that any ranking model must beat."""

import torch
from torch import Tensor

from penchant.models.base import Model, Vectors


class Popular(Model, name="popular"):
    """score(u, i) = the number of users who like i."""

    max_epochs = 0

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.data.popularity[items]

    def vectors(self, time: float | None = None) -> Vectors:
        popularity = self.data.popularity
        return Vectors(torch.ones(self.data.user_count, 1, device=popularity.device), popularity[:, None])
