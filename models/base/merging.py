"""SGD on several ranks. Each owns its users' rows, and a few times an epoch they merge their changes to the rest."""

from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from penchant.kernels import ranks

MERGES_PER_EPOCH = 8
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


class Merging(Callback):
    """Merges the ranks' weights at equal fractions of an epoch, since they may have unequal numbers of batches."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.tables = []
        for name, table in module.named_parameters():
            rows = (module.owners(name) < 0).nonzero().squeeze(1)
            if table.requires_grad and len(rows):
                steps = module.data.item_counts / MERGES_PER_EPOCH if name.startswith("item_") else None
                self.tables.append((table.detach(), rows, table.detach()[rows], steps))

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self.done = 0

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, number: int) -> None:
        """All merges but one precede the last batch, in which the ranks add up their losses."""
        self._merge_until((number + 1) * MERGES_PER_EPOCH // int(trainer.num_training_batches) - 1)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.is_last_batch:
            self._merge_until(MERGES_PER_EPOCH)

    def _merge_until(self, due: int) -> None:
        while self.done < due:
            for table in self.tables:
                merge(*table)
            self.done += 1
