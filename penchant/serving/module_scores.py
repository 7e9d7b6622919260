"""Answers that need the model's torch module."""

from dataclasses import dataclass

import torch
from numpy import ndarray
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.rows import Rows
from penchant.kernels import Sparse
from penchant.models.base.abilities import Contextual, ItemNeighbors
from penchant.models.base.lifecycle import folded_in
from penchant.models.base.ranker import Ranker
from penchant.serving.csr import Csr
from penchant.serving.scorer import TopK
from penchant.serving.search import Lists
from penchant.training.global_state import thread_limit


@dataclass(frozen=True)
class ModuleScores:
    """A `Ranker` that takes and gives NumPy arrays."""

    ranker: Ranker

    def at(self, time: float) -> ModuleScores:
        return ModuleScores(self.ranker.at(time))

    def in_context(self, codes: ndarray) -> ModuleScores:
        model = self.ranker.model
        assert isinstance(model, Contextual)
        return ModuleScores(Ranker(model.in_context(self._tensor(codes))))

    def folded_in(self, rows: Rows, user_count: int, duplicates: str) -> ModuleScores:
        """For the users of these rows, which are sorted by pair, fitted to them with the items held still."""
        model = self.ranker.model
        data = Interactions.from_rows(rows, (user_count, model.data.item_count), duplicates, model.data.min_value)
        with thread_limit(None):
            return ModuleScores(self.ranker.with_users_of(folded_in(model, data)))

    def predict(self, users: ndarray, items: ndarray, times: ndarray | None) -> ndarray:
        pairs = self._tensor(users).int(), self._tensor(items).int()
        if times is None and self.ranker.time is not None:
            moments: Tensor | None = torch.full_like(pairs[0], self.ranker.time, dtype=torch.float64)
        else:
            moments = None if times is None else self._tensor(times)
        with thread_limit(None):
            return self.ranker.predict(*pairs, moments).numpy(force=True)

    def top_k(self, allowed: ndarray | None, excluded: Csr | None, bulk: bool) -> TopK:
        mask = None if allowed is None else self._tensor(allowed)
        seen = Sparse(*map(self._tensor, excluded or Csr.empty(self.ranker.model.data.user_count)))

        def lists(users: ndarray, k: int) -> Lists:
            with thread_limit(None):
                items, scores = self.ranker.top_k(self._tensor(users).int(), k, seen, mask)
            return items.numpy(force=True), scores.numpy(force=True)

        return lists

    def fallback_item_scores(self) -> ndarray:
        return self.ranker.fallback.item_scores.numpy(force=True)

    def explain(self, user: int, item: int) -> dict[str | int, float]:
        return self.ranker.explain(user, item)

    @torch.no_grad()
    def nearest_items(self, item: int) -> tuple[ndarray, ndarray] | None:
        """For a model that keeps lists of neighbours, and has no embeddings."""
        if not isinstance(self.ranker.model, ItemNeighbors):
            return None
        items, similarities = self.ranker.model.nearest_items(item)
        return items.numpy(force=True), similarities.numpy(force=True)

    def vectors(self) -> tuple[ndarray, ndarray, ndarray | None] | None:
        """The users, the items and the users' offsets, if their inner product gives the whole ranking."""
        if (vectors := self.ranker.vectors) is None or not vectors.complete:
            return None
        offsets = None if vectors.offsets is None else vectors.offsets.numpy(force=True)
        return vectors.users.numpy(force=True), vectors.items.numpy(force=True), offsets

    def _tensor(self, array: ndarray) -> Tensor:
        return torch.from_numpy(array if array.flags.writeable else array.copy()).to(self.ranker.model.device)
