"""Early stopping."""

import math
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from penchant.evaluation.monitors import higher_is_better


class StopAtBest(Callback):
    """Stops once validation has stalled, and leaves the module with its best weights and buffers.

    The patience grows with the run, since late gains are small beside the noise between validations.
    The weights stay in memory, so that `penchant.fit` writes no file.
    """

    def __init__(self, metric: str, patience: int, min_gain: float) -> None:
        self.min_gain = min_gain
        self.monitor, self.patience = f"val/{metric}", patience
        self.sign = 1 if higher_is_better(metric) else -1
        self.best_epochs = self.last_gain = 0
        self.best_score = self.score_at_last_gain = -math.inf
        self.best_weights: dict[str, torch.Tensor] = {}

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        epochs, score = trainer.current_epoch + 1, self.sign * float(trainer.callback_metrics[self.monitor])
        if score > self.best_score:
            self.best_score, self.best_epochs = score, epochs
            self.best_weights.clear()  # first, or there would be three copies
            self.best_weights = {name: weights.clone() for name, weights in module.state_dict().items()}
        if score - self.min_gain * abs(score) > self.score_at_last_gain:
            self.score_at_last_gain, self.last_gain = score, epochs
        if epochs - self.last_gain >= max(self.patience, self.last_gain // 4):
            trainer.should_stop = True

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self.best_weights:
            pl_module.load_state_dict(self.best_weights)

    def state_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.startswith(("best", "last", "score"))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
