"""A running average of the weights, which cancels the noise of their last steps (Shamir and Zhang 2013)."""

from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

RECENCY = 8  # epoch t gets a share RECENCY / (t + RECENCY), so the average spans about the last eighth of the run
WARM_RECENCY = 1  # an update is short and starts near the optimum, so all its epochs count alike


class Averaging(Callback):
    """With `model.averaging`, swaps the averaged weights in for validation, checkpoints and the trained model.

    Lightning's `WeightAveraging` would copy the model's data too.
    """

    def __init__(self) -> None:
        self.other: dict[str, Tensor] = {}  # whichever of the average and the raw weights the model does not hold
        self.model_holds_average = False

    def _hold(self, model: Any, average: bool) -> None:
        if self.other and self.model_holds_average != average:
            for name, weights in model.named_parameters():
                self.other[name], weights.data = weights.data, self.other[name].to(weights.device)
            self.model_holds_average = average

    def on_train_epoch_start(self, trainer: Trainer, model: Any) -> None:
        self._hold(model, average=False)

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, model: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._hold(model, average=False)
        if model.settings.averaging and batch_idx + 1 == trainer.num_training_batches:
            recency = WARM_RECENCY if model.is_warm_started else RECENCY
            self.other = self.other or {name: weights.clone() for name, weights in model.named_parameters()}
            for name, weights in model.named_parameters():
                self.other[name].lerp_(weights, recency / (trainer.current_epoch + recency))
            self._hold(model, average=True)

    def on_fit_end(self, trainer: Trainer, model: Any) -> None:
        self._hold(model, average=True)

    def state_dict(self) -> dict[str, Any]:
        return {"other": self.other, "model_holds_average": self.model_holds_average}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
