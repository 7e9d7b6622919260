"""Scores and top-k lists from any model, by the fastest route that it offers."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from penchant import kernels
from penchant.kernels import Sparse
from penchant.kernels.dense import dense_top_k
from penchant.models.base import abilities
from penchant.models.base.abilities import Vectors, cannot
from penchant.models.base.fallback import Fallback
from penchant.models.base.recency import TimedVectors, asks_for_time, with_time
from penchant.models.terms.base import Reach

if TYPE_CHECKING:
    from penchant.models.base.model import Model

FLOATS_AT_ONCE = 2**20  # gathered factors stay in cache
SCORES_AT_ONCE = 2**22
USERS_AT_ONCE = 128


class Ranker:
    """Scores and ranks with a model. It caches the model's vectors, so make a new one after the weights change.

    `time` is the moment that lists are for, in Unix seconds.
    """

    def __init__(self, model: Model, time: float | None = None, item_side: Ranker | None = None) -> None:
        self.model, self.time, self.item_count, self.item_side = model, time, model.data.item_count, item_side
        self._later: Ranker | None = None

    def at(self, time: float) -> Ranker:
        """A ranker for another time. The last one is cached, for repeated calls at one moment."""
        ranker = self._later if self._later and self._later.time == time else Ranker(self.model, time)
        self._later = ranker
        return ranker

    def with_users_of(self, model: Model) -> Ranker:
        """A ranker of a model that shares this one's item weights, which reuses the cached item side."""
        return Ranker(model, self.time, self)

    @cached_property
    def scorer(self) -> Any:
        """The model, with recency and trend if its settings ask for them."""
        if not asks_for_time(self.model):
            return self.model
        return with_time(self.model, self._own_vectors, self.time, self.item_side and self.item_side.scorer)

    @cached_property
    @torch.no_grad()
    def vectors(self) -> Vectors | None:
        if isinstance(self.scorer, TimedVectors):
            return self.scorer.adjusted
        return self._own_vectors if self.scorer is self.model else None

    @cached_property
    @torch.no_grad()
    def _own_vectors(self) -> Vectors | None:
        if not isinstance(self.model, abilities.InnerProduct):
            return None
        shared = self.item_side and self.item_side._own_vectors
        # Pair terms read the users' own rows, so they cannot be shared.
        if not (shared and shared.complete and isinstance(self.model, abilities.UserVectors)):
            return self.model.vectors(self.time)
        users, offsets = self.model.user_vectors(self.time)
        return shared._replace(users=users, offsets=offsets)

    @cached_property
    def _catalogue(self) -> Any:
        assert self.vectors is not None
        return self.item_side._catalogue if self.item_side else kernels.catalogue(self.vectors.items.detach())

    @cached_property
    def fallback(self) -> Fallback:
        return Fallback(self.model.data, self.model.feedback == "implicit", self.model.settings, self.time)

    def knows(self, users: Tensor) -> Tensor:
        """Whether each user has rows or features."""
        indptr = self.model.data.seen.indptr
        users = users.where(users < len(indptr) - 1, -1)
        has_rows, described = indptr[users + 1] > indptr[users], abilities.described_by(self.model, "user")
        return has_rows if described is None else has_rows | (described[users] & (users >= 0))

    @torch.no_grad()
    def predict(
        self, users: Tensor, items: Tensor, times: Tensor | None = None, contexts: Tensor | None = None
    ) -> Tensor:
        """The model's score, or the fallback's for an id that it does not know."""
        users, items = users.where(self.knows(users), -1), items.where(items < self.item_count, -1)
        rows = ((users >= 0) & (items >= 0)).nonzero().squeeze(1)
        scores = (
            self.fallback.predict(users, items)
            if len(rows) < len(users)
            else torch.empty(len(users), device=users.device)
        )
        _, [rows] = kernels.group_by(users[rows], self.model.data.user_count, rows)  # a user's work is then shared
        for part in rows.split(FLOATS_AT_ONCE // max(self.model.width, 32) + 1):
            pairs = users.index_select(0, part), items.index_select(0, part)
            extras = (None if each is None else each[part] for each in (times, contexts))
            scores.index_copy_(0, part, self._score(*pairs, *extras).float())
        return scores

    def _score(self, users: Tensor, items: Tensor, times: Tensor | None, contexts: Tensor | None) -> Tensor:
        if contexts is not None and isinstance(self.scorer, abilities.Contextual):
            return self.scorer.in_context(contexts).score_at(users, items, times)
        if isinstance(self.scorer, abilities.TimedScore):
            return self.scorer.score_at(users, items, times)
        return self.scorer.score(users, items)

    @torch.no_grad()
    def explain(self, user: int, item: int) -> abilities.Parts:
        if not isinstance(self.model, abilities.Explains):
            raise cannot(self.model.feedback, "explain a score")
        return self.scorer.explain(user, item, self.time)

    @torch.no_grad()
    def score_all(self, users: Tensor) -> Tensor:
        """Every item's score for each user: (users,) → (users, items)."""
        if isinstance(self.scorer, abilities.DenseScores) and (scores := self.scorer.score_all(users)) is not None:
            return scores
        vectors = self.vectors
        if vectors is not None and vectors.complete:
            return self._linked(vectors.users[users] @ vectors.items.T, users)
        items = torch.arange(self.item_count, dtype=torch.int32, device=users.device).repeat(len(users))
        owners = users.repeat_interleave(self.item_count)
        times = None if self.time is None else torch.full_like(items, self.time, dtype=torch.float64)
        if vectors is None or vectors.pair_terms is None:
            return self.predict(owners, items, times).view(len(users), self.item_count)
        rest = vectors.pair_terms(owners, items, times).view(len(users), self.item_count)
        return self._linked(vectors.users[users] @ vectors.items.T + rest, users)

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Find each user's best items. In a tie the lower item number comes first.

        Args:
            users: The users' numbers.
            k: The length of a list.
            seen: For every user of the model, the items to leave out.
            allowed: A mask of the only items to list.

        Returns:
            The items and their scores, each (users, k). A short list is padded with item −1.
        """
        with torch.no_grad():
            if isinstance(self.scorer, abilities.TopK) and (lists := self.scorer.top_k(users, k, seen, allowed)):
                return lists
        if self.vectors is not None and self.vectors.complete:
            queries = self.vectors.users.detach()[users]
            items, products = kernels.top_k(queries, self._catalogue, k, seen, users, allowed)
            return items, self._linked(products, users)
        if self._reach is not None:
            parts = [self._rescored(part, k, seen, allowed) for part in users.split(USERS_AT_ONCE)]
            return torch.cat([items for items, _ in parts]), torch.cat([scores for _, scores in parts])
        at_once = (SCORES_AT_ONCE if self.vectors is None else SCORES_AT_ONCE // 32) // self.item_count or 1
        parts = [dense_top_k(self.score_all(part), k, seen.take(part)[0], allowed) for part in users.split(at_once)]
        return torch.cat([items for items, _ in parts]), torch.cat([scores for _, scores in parts])

    @cached_property
    def _reach(self) -> Reach | None:
        if self.item_side:
            return self.item_side._reach
        return self.model.pair_reach() if self.vectors and isinstance(self.model, abilities.SparsePairTerms) else None

    @torch.no_grad()
    def _rescored(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
        """Score in full only the items that pair terms reach, and the best of the rest by their inner product."""
        assert self.vectors is not None and self.vectors.pair_terms is not None and self._reach is not None
        history = self.model.data.seen.take(users)[0]
        excluded = seen.take(users)[0]
        places = torch.arange(len(users), device=users.device)
        reached, _ = self._reach.items.take(history.indices)
        owners, items = history.rows[reached.rows], reached.indices
        skipped = Sparse.from_pairs(
            torch.cat([owners, excluded.rows]), torch.cat([items, excluded.indices]), len(users)
        )
        is_candidate = kernels.find(excluded, skipped.rows, skipped.indices) < 0
        candidates = skipped.where(is_candidate if allowed is None else is_candidate & allowed[skipped.indices])
        queries, owners, items = self.vectors.users.detach()[users], candidates.rows, candidates.indices
        for group in self._reach.groups or [allowed]:
            mask = group if allowed is None or group is None else group & allowed
            best, _ = kernels.top_k(queries, self._catalogue, k, skipped, places, mask)
            owners, items = torch.cat([owners, (best >= 0).nonzero()[:, 0]]), torch.cat([items, best[best >= 0]])

        pool = Sparse.from_pairs(owners, items, len(users))
        times = None if self.time is None else torch.full_like(pool.indices, self.time, dtype=torch.float64)
        z = self.vectors.pair_terms(users[pool.rows], pool.indices, times)
        at_once = FLOATS_AT_ONCE // queries.shape[1] + 1
        for sums, rows, columns in zip(*(each.split(at_once) for each in (z, pool.rows, pool.indices)), strict=True):
            sums += (queries.index_select(0, rows) * self.vectors.items.index_select(0, columns)).sum(1)
        items, products = pool.best(z, k)
        return items, self._linked(products, users)

    def _linked(self, products: Tensor, users: Tensor) -> Tensor:
        assert self.vectors is not None
        offsets, link = self.vectors.offsets, self.vectors.link
        z = products if offsets is None else products + offsets.detach()[users, None]
        return link(z) if link else z
