"""Triples that say a user prefers one item to another: sampled afresh each epoch, or given."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.base import DataModule
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.loader import SLICE_SIZE, Loader
from penchant.errors import InputError, counted
from penchant.kernels import Sparse

type Sampler = Literal["uniform", "popularity"]

CANDIDATES_PER_EPOCH = 2**24

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Triples:
    users: Tensor  # (n,)
    positives: Tensor  # (n,)
    negatives: Tensor  # (n, candidates)
    seed: int = 0

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, positions: Tensor) -> Triples:
        return Triples(self.users[positions], self.positives[positions], self.negatives[positions], self.seed)

    @torch.no_grad()
    def hardest_negatives(self, score: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Of each triple's candidates, the one that scores highest: (n,)."""
        if (candidates := self.negatives.shape[1]) == 1:
            return self.negatives[:, 0]
        scores = score(self.users.repeat_interleave(candidates), self.negatives.flatten()).view_as(self.negatives)
        return self.negatives.gather(1, scores.argmax(1, keepdim=True)).squeeze(1)


def useful_candidates(data: Interactions, most: int) -> int:
    """How many negatives to draw for each positive. Among few items, the hardest of many is often a future positive."""
    rows = max(data.total_pairs, 1)
    useful = min(data.user_count * data.item_count // (4 * rows), CANDIDATES_PER_EPOCH // rows, most)
    return max(useful, 1) if data.triples is None else 1


class TriplesLoader(Loader[Triples]):
    """One triple for each positive, with negatives among the unseen items. The mask `items` narrows those."""

    def __init__(
        self,
        data: Interactions,
        batch_size: int | None = None,
        sampler: Sampler = "uniform",
        candidates: int = 1,
        items: Tensor | None = None,
    ) -> None:
        self.weights = data.popularity if sampler == "popularity" else None if items is None else items.float()
        self.candidates = candidates
        counts = self._sampled_counts(data) if data.triples is None else torch.bincount(data.triples[0])
        self.given = None if data.triples is None else Sparse.from_counts(counts, data.triples[1])
        # The hardest candidate is chosen as a slice starts, so slices stay short enough for that to be fresh.
        slice_size = SLICE_SIZE if candidates == 1 else min(SLICE_SIZE * 2 // candidates, int(counts.sum()) // 4 + 1)
        super().__init__(data, counts, batch_size, slice_size)

    def _sampled_counts(self, data: Interactions) -> Tensor:
        if self.weights is None:
            full = data.seen.counts == data.item_count
        else:
            full = data.seen.where(self.weights[data.seen.indices] > 0).counts == self.weights.count_nonzero()
        if full.any():
            log.info(f"Skipping {counted(int(full.sum()), 'user')} with no unseen item to draw as a negative.")
        counts = data.positives.counts * ~full
        if not counts.any():
            raise InputError(
                "Every user with a positive has seen every item, so no triple can be drawn. Try model=ials."
            )
        return counts

    def slice(self, users: Tensor, seed: int) -> Triples:
        data = self.data
        if self.given is None or data.triples is None:
            drawn = kernels.sample_triples(
                data.positives, data.seen, users, self.weights, data.item_count, self.candidates, seed
            )
            return Triples(*drawn, seed)
        owners, positives, negatives = data.triples[:, self.given.take(users)[1]]
        return Triples(owners, positives, negatives[:, None], seed)


class TriplesDataModule(DataModule):
    """Batches of `Triples`, for bpr and for any model that names no other datamodule."""

    loader = TriplesLoader
