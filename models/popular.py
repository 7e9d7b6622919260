"""The baseline that any ranking model must beat."""

import torch
from torch import Tensor

from penchant.models.base.abilities import Parts, Vectors
from penchant.models.base.model import Model


class Popular(Model, name="popular"):
    """score(u, i) = the number of users with i among their positives."""

    max_epochs = 0

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.data.popularity[items]

    def vectors(self, time: float | None = None) -> Vectors:
        popularity = self.data.popularity
        return Vectors(torch.ones(self.data.user_count, 1, device=popularity.device), popularity[:, None])

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        return {"popularity": float(self.data.popularity[item])}
