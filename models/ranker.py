"""Scores and top-k lists from any model, by the fastest route that it offers."""

from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from penchant import kernels
from penchant.kernels import Sparse

if TYPE_CHECKING:
    from penchant.models.base import Model

PAIRS_AT_ONCE = 2**15  # their gathered rows stay in cache
SCORES_AT_ONCE = 2**22


class Ranker:
    """Keeps the model's vectors between calls, so make a new one after the weights change."""

    def __init__(self, model: "Model") -> None:
        self.model, self.item_count = model, model.data.item_count
        with torch.no_grad():
            self.vectors = model.vectors()

    @cached_property
    def _catalogue(self) -> kernels.Catalogue:
        assert self.vectors is not None
        return kernels.catalogue(self.vectors.items.detach())

    @torch.no_grad()
    def predict(self, users: Tensor, items: Tensor, times: Tensor | None = None) -> Tensor:
        parts = zip(users.split(PAIRS_AT_ONCE), items.split(PAIRS_AT_ONCE), strict=True)
        return torch.cat([self.model.score(some_users, some_items) for some_users, some_items in parts])

    @torch.no_grad()
    def score_all(self, users: Tensor) -> Tensor:
        """(users,) → (users, items)"""
        if self.vectors is not None:
            return self._linked(self.vectors.users[users] @ self.vectors.items.T, users)
        items = torch.arange(self.item_count, device=users.device).repeat(len(users))
        return self.predict(users.repeat_interleave(self.item_count), items).view(len(users), self.item_count)

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each user's best unseen items and their scores, the lower id first in a tie, padded with item −1."""
        if self.vectors is not None:
            queries = self.vectors.users.detach()[users]
            items, products = kernels.top_k(queries, self._catalogue, k, seen, users, allowed)
            return items, self._linked(products, users)
        parts = [
            self._dense_top_k(part, k, seen, allowed) for part in users.split(SCORES_AT_ONCE // self.item_count or 1)
        ]
        return torch.cat([items for items, _ in parts]), torch.cat([scores for _, scores in parts])

    def _linked(self, products: Tensor, users: Tensor) -> Tensor:
        assert self.vectors is not None
        offsets = self.vectors.offsets
        return self.model.link(products if offsets is None else products + offsets.detach()[users, None])

    def _dense_top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
        scores = self.score_all(users)
        history, _ = seen.take(users)
        scores[history.rows, history.indices] = -torch.inf
        if allowed is not None:
            scores[:, ~allowed] = -torch.inf
        scores = torch.nn.functional.pad(scores, (0, max(k - self.item_count, 0)), value=-torch.inf)
        scores, items = (ranked[:, :k].clone() for ranked in scores.sort(descending=True, stable=True))
        return items.int().masked_fill(scores == -torch.inf, -1), scores
