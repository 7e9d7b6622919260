"""Full-batch gradient descent to convergence, which is `model.optimizer=descent`."""

import logging
import math
from collections.abc import Iterable
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import nn
from torch.optim import Optimizer

from penchant.errors import InputError

MAX_STEPS = 20_000
FIRST_MOVE = 1e-3  # short enough for any loss; the second step can then measure the curvature
TOLERANCE = 1e-6  # of the largest gradient so far: about what float32 resolves

log = logging.getLogger(__name__)


class GradientDescent(Optimizer):
    """θ ← θ − α·∇J, where α follows the curvature between the last two points (Malitsky and Mishchenko 2020)."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        super().__init__(parameters, {"lr": 0.0, "growth": math.inf, "norm": math.inf, "largest_norm": 0.0})

    @property
    def converged(self) -> bool:
        [group] = self.param_groups
        return bool(group["norm"] <= TOLERANCE * group["largest_norm"])

    def step(self, closure: Any = None) -> Any:
        loss, [group] = closure(), self.param_groups
        learnt = [weights for weights in group["params"] if weights.grad is not None]
        gradient, state = torch.cat([weights.grad.flatten() for weights in learnt]), self.state[learnt[0]]
        norm, rate = float(gradient.norm()), group["lr"]
        if not rate:
            group["lr"] = FIRST_MOVE / norm if norm else 0.0
        elif change := float((gradient - state["gradient"]).norm()):
            group["lr"] = min(rate * math.sqrt(1 + group["growth"]), rate * group["norm"] / (2 * change))
            group["growth"] = group["lr"] / rate
        state["gradient"], group["norm"], group["largest_norm"] = gradient, norm, max(group["largest_norm"], norm)
        with torch.no_grad():
            for weights in learnt:
                weights -= group["lr"] * weights.grad
        return loss


class StopAtConvergence(Callback):
    """Ends a fit by `GradientDescent` once the gradient has vanished. An epoch is one step."""

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.num_training_batches > 1:
            raise InputError("These are too many ratings for model.optimizer=descent to take at once. Use adam.")

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        [optimizer] = trainer.optimizers
        if isinstance(optimizer, GradientDescent) and optimizer.converged:
            trainer.should_stop = True
        elif trainer.current_epoch + 1 == MAX_STEPS:
            log.warning(f"Gradient descent has not converged in {MAX_STEPS:,} steps. A larger λ converges sooner.")
