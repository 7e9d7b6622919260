"""The baseline that any ranking model must beat."""

import torch
from torch import Tensor

from penchant.models.base.model import Model, Vectors


class Popular(Model, name="popular"):
    """score(u, i) = the number of users who like i."""

    max_epochs = 0

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.data.popularity[items]

    def vectors(self, time: float | None = None) -> Vectors:
        popularity = self.data.popularity
        return Vectors(torch.ones(self.data.user_count, 1, device=popularity.device), popularity[:, None])

    def explain(self, user: int, item: int, time: float | None) -> dict[str | int, float]:
        return {"likes": float(self.data.popularity[item])}
