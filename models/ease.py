"""EASE, the linear autoencoder of Steck (2019)."""

from collections.abc import Iterator
from typing import Annotated, Any

import scipy.sparse
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from penchant import kernels
from penchant.conf.validation import Automatic
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.models.base.item_item import ItemItemModel

EXACT_ITEMS = 5000  # up to this many items, one block holds them all by default
BLOCK_SIZE = 1000  # the default beyond that
TARGET_SHARE = 1 / 4  # of a block, the items that it solves for; the rest only help to predict them
LINKS = 50  # the most similar items of each item, along which blocks grow


class EASE(ItemItemModel, name="ease"):
    """A ridge regression of each item's column of X on the other columns, where X holds the positives.

    With P = (XᵀX + Λ)⁻¹, the weights are B_ji = −P_ji / P_ii, and each item keeps its `neighbors` largest in size.
    Λ_jj is `regularization` + `dropout` · (XᵀX)_jj, and a user with n positives weighs n^−`user_damping` in XᵀX.

    With more than `block_size` items, each is regressed only on a block of that many related items, as in Steck's
    "Markov Random Fields for Collaborative Filtering" (2019). The number of solves then grows linearly with the items.
    """

    class Settings(ItemItemModel.Settings):
        regularization: Automatic[PositiveFloat]
        dropout: NonNegativeFloat
        block_size: Automatic[Annotated[int, Field(ge=4)]]

    settings: Settings

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield from super().automatic_settings()
        # The best λ grows about as the root of an item's mean count, and XᵀX shrinks with the users' weights.
        rows, items = len(self.data.positives.indices), int(self.data.popularity.count_nonzero())
        mean_weight = float(self.damped_positives().square().mean()) if rows else 1.0
        yield "regularization", float(f"{25 * (max(rows, 1) / max(items, 1)) ** 0.5 * mean_weight:.3g}")
        yield "block_size", default_block_size(self.data)

    def training_bytes(self, data: Interactions) -> int:
        block_size = min(self.settings.block_size or default_block_size(data), data.item_count)
        return super().training_bytes(data) + 16 * block_size**2

    def initialize(self) -> None:
        data, weights = self.data, self.damped_positives()
        by_item, item_weights = kernels.transposed(data.positives, data.item_count, weights)
        arrays = [part.cpu().numpy() for part in (item_weights, by_item.indices, by_item.indptr)]
        columns = scipy.sparse.csr_array(tuple(arrays), shape=(data.item_count, data.user_count))
        trained = data.popularity.nonzero().squeeze(1)
        if len(trained) <= self.settings.block_size:
            blocks = [(trained, len(trained))]
        else:
            links = kernels.item_neighbors(data.positives, weights, by_item, item_weights, LINKS, 1.0, False)
            blocks = related_blocks(*links, data.popularity, self.settings.block_size)
        k = min(self.neighbor_count, self.settings.block_size, len(trained))
        self.neighbors = by_item.indices.new_full((data.item_count, k), -1)
        self.similarities = weights.new_zeros(data.item_count, k)
        for items, target_count in blocks:
            block = columns[items.cpu().numpy()]
            solved = self._regress(torch.from_numpy((block @ block.T).toarray()).to(items.device), target_count)
            largest = solved.abs().topk(k, sorted=False).indices
            targets, kept = items[-target_count:], solved.gather(1, largest)
            self.neighbors[targets] = items[largest].int().masked_fill_(kept == 0, -1)
            self.similarities[targets] = kept
        self.similarities *= self.popularity_ratios()

    def _regress(self, gram: Tensor, target_count: int) -> Tensor:
        """The weights of a block's last `target_count` items on all its items, as (targets, items)."""
        gram.diagonal().mul_(1 + self.settings.dropout).add_(self.settings.regularization)
        factor, failed = torch.linalg.cholesky_ex(gram)
        if failed:
            raise InputError("ease cannot solve for items that are so alike. Raise model.regularization.")
        # The last rows of the inverse follow from the corner of the Cholesky factor, and one triangular solve.
        first = len(gram) - target_count
        corner = torch.cholesky_inverse(factor[first:, first:])
        others = torch.linalg.solve_triangular(factor[:first, :first], factor[first:, :first], upper=False, left=False)
        solved = torch.cat([corner @ others, -corner], 1).div_(corner.diagonal()[:, None])
        solved.diagonal(first).zero_()
        return solved


def default_block_size(data: Interactions) -> int:
    return EXACT_ITEMS if data.popularity.count_nonzero() <= EXACT_ITEMS else BLOCK_SIZE


def related_blocks(links: Tensor, cosines: Tensor, popularity: Tensor, size: int) -> list[tuple[Tensor, int]]:
    """Blocks of `size` related items, each with the number of targets that it ends with.

    Each item with a positive is a target once. A block's targets grow from the most popular item that is left, by
    adding the items that are most similar to them. The items that are next most similar fill the block.
    """
    item_count, linked = len(links), links >= 0
    graph = Sparse.from_counts(linked.sum(1), links[linked])
    strengths = cosines[linked].square()
    tie_break = (1e-6 * popularity / popularity.max()).masked_fill(popularity == 0, -torch.inf)

    def affinity(items: Tensor) -> Tensor:
        met, entries = graph.take(items)
        return tie_break.index_add(0, met.indices, strengths[entries])

    blocks, is_done = [], popularity == 0
    while left := item_count - int(is_done.sum()):
        targets, wanted = links.new_empty(0, dtype=torch.int64), min(int(size * TARGET_SHARE), left)
        while len(targets) < wanted:
            step = min(len(targets) + 1, wanted - len(targets))
            added = affinity(targets).masked_fill_(is_done, -torch.inf).topk(step).indices
            targets, is_done[added] = torch.cat([targets, added]), True
        others = affinity(targets).index_fill_(0, targets, -torch.inf).topk(size - wanted).indices
        blocks.append((torch.cat([others, targets]), wanted))
    return blocks
