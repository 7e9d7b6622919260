"""SGD on several ranks. Each owns its users' rows, and a few times an epoch they merge their changes to the rest."""

from collections import deque
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.kernels import ranks

EVEN_MERGES = 8  # in an epoch
ROWS_PER_ITEM = 8  # a rank may train on this many for each item, and hardly drift from the others
MOST_SPANS = 256
SETTLING = 0.02  # about the share of the way to its best value that one SGD step takes a row


def merge(table: Tensor, rows: Tensor, before: Tensor, steps: Tensor | None) -> None:
    """Combine all ranks' changes to `table[rows]` since `before`, and write the result to both.

    Only rows that some rank changed are sent. Independent changes add up. But when each rank has already moved a
    popular row to where it belongs, their sum overshoots, so it is scaled by Σ‖δ‖² / ‖Σδ‖²: down to their mean if
    they all agree (Maleki et al. 2021). A row known to have had few `steps` cannot overshoot, and is scaled less.
    """
    changes = (table.index_select(0, rows) - before).view(len(rows), -1)
    squares = torch.linalg.vector_norm(changes, dim=1).square()
    changed = ranks.add_up(squares).nonzero().squeeze(1)
    sums = ranks.add_up(changes.index_select(0, changed))
    scales = (squares[changed] / sums.square().sum(1)).clamp(max=1)
    if steps is not None:
        reach = -SETTLING * steps[changed].clamp(min=1e-3)
        scales = scales.maximum(reach.expm1() / (reach / ranks.count()).expm1() / ranks.count())
    before.view(len(rows), -1).index_add_(0, changed, sums * scales[:, None])
    table.index_copy_(0, rows[changed], before.index_select(0, changed))


def spans_per_epoch(data: Interactions) -> int:
    """How many equal spans an epoch needs, for the ranks to hardly drift apart in one. All ranks get the same."""
    spans, rows_per_item = EVEN_MERGES, int(data.item_counts.sum()) / ranks.count() / data.item_count
    while spans < MOST_SPANS and rows_per_item / spans > ROWS_PER_ITEM:
        spans *= 2
    return spans


def merge_points(spans: int, every_span: bool) -> list[int]:
    """The spans after which the ranks merge. In the last part of an epoch the gaps halve, down to one span.

    A merge after a long gap leaves weights that fit worse than each rank's own did, and a little more training mends
    that. So an epoch ends with short gaps: of 64 spans, those after 8, 16, ... 56, 60, 62, 63 and 64.
    """
    gap = 1 if every_span else spans // EVEN_MERGES
    return [*range(gap, spans, gap), *(spans - (gap >> n) for n in range(1, gap.bit_length() + 1))]


class Merging(Callback):
    """Merges the ranks' weights at set fractions of an epoch, since they may have unequal numbers of batches."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.spans, self.tables = spans_per_epoch(module.data), []
        for name, table in module.named_parameters():
            rows = (module.owners(name) < 0).nonzero().squeeze(1)
            if table.requires_grad and len(rows):
                counts = module.data.item_counts if name.startswith("item_") else None
                self.tables.append((table.detach(), rows, table.detach()[rows], counts))

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        # The weights move furthest in the first epoch.
        self.points, self.merged_at = deque(merge_points(self.spans, every_span=trainer.current_epoch == 0)), 0

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, number: int) -> None:
        """All merges but one precede the last batch, in which the ranks add up their losses."""
        self._merge_until((number + 1) * self.spans // int(trainer.num_training_batches) - 1)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.is_last_batch:
            self._merge_until(self.spans)

    def _merge_until(self, span: int) -> None:
        while self.points and self.points[0] <= span:
            share, self.merged_at = (self.points[0] - self.merged_at) / self.spans, self.points.popleft()
            for table, rows, before, counts in self.tables:
                merge(table, rows, before, None if counts is None else share * counts)
