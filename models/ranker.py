"""Scores and top-k lists from any model, by the fastest route that it offers."""

from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from penchant import kernels
from penchant.kernels import Sparse
from penchant.models.fallback import Fallback

if TYPE_CHECKING:
    from penchant.models.base import Model, Vectors

FLOATS_AT_ONCE = 2**21  # gathered factors stay in cache
SCORES_AT_ONCE = 2**22


class Ranker:
    """Keeps the model's vectors between calls, so make a new one after the weights change.

    `time` is the moment that lists are for, in Unix seconds.
    """

    def __init__(self, model: "Model", time: float | None = None) -> None:
        self.model, self.time, self.item_count = model, time, model.data.item_count

    @cached_property
    def vectors(self) -> "Vectors | None":
        with torch.no_grad():
            return self.model.vectors(self.time)

    @cached_property
    def _catalogue(self) -> kernels.Catalogue:
        assert self.vectors is not None
        return kernels.catalogue(self.vectors.items.detach())

    @cached_property
    def fallback(self) -> Fallback:
        return Fallback(self.model.data, ranking=self.model.feedback == "implicit")

    def known(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """The ids, with −1 for an item outside the catalogue and for a user with no training rows."""
        indptr = self.model.data.seen.indptr
        users = users.where(users < len(indptr) - 1, -1)
        return users.where(indptr[users + 1] > indptr[users], -1), items.where(items < self.item_count, -1)

    @torch.no_grad()
    def predict(self, users: Tensor, items: Tensor, times: Tensor | None = None) -> Tensor:
        """The model's score, or the fallback's for an id that it does not know."""
        users, items = self.known(users, items)
        rows = ((users >= 0) & (items >= 0)).nonzero().squeeze(1)
        scores = (
            self.fallback.predict(users, items)
            if len(rows) < len(users)
            else torch.empty(len(users), device=users.device)
        )
        _, [rows] = kernels.group_by(users[rows], self.model.data.user_count, rows)  # a user's work is then shared
        for part in rows.split(FLOATS_AT_ONCE // max(getattr(self.model.settings, "factors", 0), 32)):
            scores[part] = self.model.score_at(users[part], items[part], None if times is None else times[part])
        return scores

    @torch.no_grad()
    def score_all(self, users: Tensor) -> Tensor:
        """(users,) → (users, items)"""
        vectors = self.vectors
        if vectors is not None and vectors.complete:
            return self._linked(vectors.users[users] @ vectors.items.T, users)
        items = torch.arange(self.item_count, dtype=torch.int32, device=users.device).repeat(len(users))
        owners = users.repeat_interleave(self.item_count)
        times = None if self.time is None else torch.full_like(items, 0, dtype=torch.float64) + self.time
        if vectors is None:
            return self.predict(owners, items, times).view(len(users), self.item_count)
        rest = self.model.pair_terms(owners, items, times).view(len(users), self.item_count)
        return self._linked(vectors.users[users] @ vectors.items.T + rest, users)

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Each user's best unseen items and their scores, the lower id first in a tie, padded with item −1."""
        if self.vectors is not None and self.vectors.complete:
            queries = self.vectors.users.detach()[users]
            items, products = kernels.top_k(queries, self._catalogue, k, seen, users, allowed)
            return items, self._linked(products, users)
        at_once = (SCORES_AT_ONCE if self.vectors is None else SCORES_AT_ONCE // 32) // self.item_count or 1
        parts = [self._dense_top_k(part, k, seen, allowed) for part in users.split(at_once)]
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
