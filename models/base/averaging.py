"""A running average of the weights, which cancels the noise of their last steps (Shamir and Zhang 2013)."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

RECENCY = 8  # epoch t gets a share RECENCY / (t + RECENCY), so the average spans about the last eighth of the run
WARM_RECENCY = 1  # an update is short and starts near its end, so all its epochs count alike


class Averaging(Callback):
    """Validation sees the average, and training ends with it. Lightning's own would copy the model's data too."""

    def __init__(self, warm: bool) -> None:
        self.recency = WARM_RECENCY if warm else RECENCY
        self.averages: list[Tensor] = []

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        if trainer.is_last_batch:
            self.averages = self.averages or [weights.clone() for weights in module.parameters()]
            for average, weights in zip(self.averages, module.parameters(), strict=True):
                average.lerp_(weights, self.recency / (trainer.current_epoch + self.recency))

    def swap(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for average, weights in zip(self.averages, pl_module.parameters(), strict=False):
            average.data, weights.data = weights.data, average.data

    on_validation_start = on_validation_end = on_fit_end = swap  # a resumed fit that had ended has no `on_train_end`

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.averages = [average.to(module.device) for average in self.averages]

    def state_dict(self) -> dict[str, Any]:
        return {"averages": self.averages}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.averages = state_dict["averages"]
