"""Scores in which each item of a user's history votes for other items: score(u, i) = Σ_j w_uj B_ji."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from penchant import kernels
from penchant.kernels import Sparse

ENTRIES_AT_ONCE = 2**22
MAX_CELLS = 2**24  # of a dense table of scores
BONUS_ITEMS = 1000  # only these get a bonus, so that top-k need not visit every item


@dataclass
class ItemMatrix:
    """B, with k entries in each column i: the j in `neighbors`, and B_ji in `similarities`.

    With a trend, column i is multiplied by `scales[i]`, and `bonuses` is one more row, which every user has once.
    """

    neighbors: Tensor  # (items, k), padded with −1
    similarities: Tensor
    plain: ItemMatrix | None = None  # without the trend
    scales: Tensor | None = None
    bonuses: Tensor | None = None

    def with_trend(self, scales: Tensor, bonuses: Tensor) -> ItemMatrix:
        floor = bonuses.topk(BONUS_ITEMS).values[-1] if len(bonuses) > BONUS_ITEMS else 0
        return replace(self, plain=self, scales=scales, bonuses=(bonuses - floor).clamp(min=0))

    @cached_property
    def rows(self) -> tuple[Sparse, Tensor]:
        """For each item, the items that it votes for and its votes. With a trend, the bonuses are the last row."""
        if self.plain is None or self.scales is None or self.bonuses is None:
            filled, items = self.neighbors >= 0, len(self.neighbors)
            columns = Sparse.from_counts(filled.sum(1), self.neighbors[filled])
            columns.check(items, items)  # they may come from a file
            return kernels.transposed(columns, items, self.similarities[filled])
        rows, votes = self.plain.rows
        trending = self.bonuses.nonzero().squeeze(1).int()
        last = Sparse.from_counts(rows.indptr.new_tensor([len(trending)]), trending)
        scaled = votes * self.scales.index_select(0, rows.indices)
        return Sparse.stack([rows, last]), torch.cat([scaled, self.bonuses[trending]])


@dataclass(frozen=True)
class Votes:
    matrix: ItemMatrix
    histories: Sparse  # each user's positives
    weights: Tensor | None = None  # one for each entry of `histories`; None means all 1

    def shares(self, users: Tensor, items: Tensor) -> Tensor:
        """What each neighbour adds to each pair's score, before any trend: (n,), (n,) → (n, k)."""
        entries = kernels.find(self.histories, users, self.matrix.neighbors[items])
        shares = self.matrix.similarities[items] * (entries >= 0)
        return shares * self.weights[entries] if self.weights is not None and len(self.weights) else shares

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        matrix, (distinct, places) = self.matrix, users.unique(return_inverse=True)
        item_count, k = matrix.neighbors.shape
        cells = len(distinct) * item_count
        # For many items of a few users, as in an ensemble's pool, casting every vote beats k lookups for each pair.
        if cells <= MAX_CELLS and cells // 16 + int(self.histories.offsets(distinct)[-1]) * k < len(users) * k:
            return self.score_all(distinct)[places, items]
        at_once = ENTRIES_AT_ONCE // k
        parts = zip(users.split(at_once), items.split(at_once), strict=True)
        scores = torch.cat([self.shares(*pairs).sum(1) for pairs in parts])
        if matrix.scales is None or matrix.bonuses is None:
            return scores
        return scores * matrix.scales[items] + matrix.bonuses[items]

    def _voters(self, users: Tensor) -> tuple[Sparse, Tensor | None]:
        """These users' histories and weights. With a trend, each ends with the row of the bonuses."""
        histories, entries = self.histories.take(users)
        weights = None if self.weights is None else self.weights[entries]
        if self.matrix.bonuses is None:
            return histories, weights
        indptr = histories.indptr + torch.arange(len(users) + 1, device=users.device)
        voters = Sparse(indptr, histories.indices.new_full((len(entries) + len(users),), len(self.matrix.neighbors)))
        places = torch.arange(len(entries), device=users.device) + histories.rows
        voters.indices[places] = histories.indices
        if weights is not None:
            weights = weights.new_ones(len(voters.indices)).index_copy_(0, places, weights)
        return voters, weights

    def score_all(self, users: Tensor) -> Tensor:
        (rows, votes), (items, k) = self.matrix.rows, self.matrix.neighbors.shape
        parts = map(self._voters, users.chunk(int(self.histories.offsets(users)[-1]) * k // ENTRIES_AT_ONCE + 1))
        return torch.cat([kernels.sparse_product(voters, rows, votes, items, weights) for voters, weights in parts])

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
        if self.matrix.bonuses is None:
            return kernels.sparse_top_k(self.histories, *self.matrix.rows, k, seen, users, allowed, self.weights)
        (voters, weights), places = self._voters(users), torch.arange(len(users), device=users.device)
        allowed = torch.ones_like(self.matrix.bonuses, dtype=torch.bool) if allowed is None else allowed
        real_items = pad(allowed, (0, 1))  # the kernel takes the row of the bonuses for one more item
        return kernels.sparse_top_k(voters, *self.matrix.rows, k, seen.take(users)[0], places, real_items, weights)

    def explain(self, user: int, item: int) -> dict[str | int, float]:
        pair = torch.tensor([[user], [item]], device=self.histories.indptr.device)
        [shares] = self.shares(*pair)
        parts = dict(zip(self.matrix.neighbors[item][shares != 0].tolist(), shares[shares != 0].tolist(), strict=True))
        trend = float(self.score(*pair) - shares.sum())
        return parts | {"trend": trend} if trend else parts


class ScoresByVotes:
    """A mixin that gives `score`, `score_all`, `top_k` and `explain` to a class that has `votes`."""

    @property
    def votes(self) -> Votes:
        raise NotImplementedError

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.votes.score(users, items)

    def score_all(self, users: Tensor) -> Tensor:
        return self.votes.score_all(users)

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
        return self.votes.top_k(users, k, seen, allowed)

    def explain(self, user: int, item: int, time: float | None) -> dict[str | int, float]:
        return self.votes.explain(user, item)
