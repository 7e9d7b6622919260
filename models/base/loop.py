"""The Lightning hooks that train any model: by its kernel, or by autograd and a torch optimiser."""

import math
from collections import defaultdict
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.errors import Diverged, suggest

# Left out are those that need a closure, sparse gradients or only matrices.
OPTIMIZERS = {
    name.lower(): kind
    for name, kind in vars(torch.optim).items()
    if isinstance(kind, type)
    and issubclass(kind, torch.optim.Optimizer)
    and name not in ("Optimizer", "LBFGS", "SparseAdam", "Muon")
}


def optimizer_name(name: str) -> str:
    if name.lower() not in (known := ["fused", *OPTIMIZERS]):
        raise ValueError(f"no such optimiser. {suggest(name, known).removesuffix('.')}")
    return name.lower()


class StepCounter(torch.optim.Optimizer):
    """A kernel leaves no gradients, but Lightning counts an optimiser's steps. Torch's own import its compiler."""

    def __init__(self) -> None:
        self.defaults, self.state, self.param_groups = {}, defaultdict(dict), []

    def step(self, closure: Any = None) -> Any:
        return closure()

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """There is no state."""


class Trainable(LightningModule):
    data: Interactions
    settings: Any
    loss_limit = math.inf  # a mean loss past this has diverged

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False

    def loss(self, batch: Any) -> Tensor:
        """The objective, summed over a batch of `datamodule`."""
        raise NotImplementedError

    def fused_step(self, batch: Any) -> float | Tensor:
        """Descend `loss` in place with a kernel, and return the batch's loss."""
        raise NotImplementedError

    @property
    def fused(self) -> bool:
        return self.settings.optimizer == "fused"

    def configure_optimizers(self) -> torch.optim.Optimizer:
        if self.fused:
            return StepCounter()
        kind: Any = OPTIMIZERS[self.settings.optimizer]
        one_pass = {"fused": True} if kind in (torch.optim.Adam, torch.optim.AdamW) else {}
        return kind(self.parameters(), lr=self.settings.learning_rate, **one_pass)

    def on_fit_start(self) -> None:
        self.hparams.update(self.settings.model_dump())  # for checkpoints

    def on_train_epoch_start(self) -> None:
        self._loss_sum: float | Tensor = 0.0

    def training_step(self, batch: Any) -> None:
        optimizer: Any = self.optimizers()
        if self.fused:
            with torch.no_grad():
                self._loss_sum += self.fused_step(batch)
        else:
            optimizer.zero_grad()
            loss = self.loss(batch)
            self.manual_backward(loss)
            self._loss_sum += loss.detach()
        optimizer.step()
        if self.trainer.is_last_batch:
            examples = self.trainer.datamodule.examples  # type: ignore[attr-defined]
            loss_per_example = self.data.total(float(self._loss_sum)) / self.data.total(examples)
            if not loss_per_example < self.loss_limit:
                raise Diverged(f"Training diverged, to a loss of {loss_per_example:.3g}. {self.remedy()}")
            self.report({"train/loss": loss_per_example})

    def report(self, metrics: dict[str, float]) -> None:
        """Log by epoch. `self.log` would take longer than an epoch on small data."""
        self.trainer.callback_metrics.update(
            {name: torch.tensor(value, device="cpu") for name, value in metrics.items()}
        )
        if self.logger:
            self.logger.log_metrics(metrics, self.current_epoch + 1)

    def on_validation_start(self) -> None:
        """A pass over the weights can outlast a small epoch, so they are checked only before they are used."""
        if not math.isfinite(self.data.total(float(sum(weights.detach().sum() for weights in self.parameters())))):
            raise Diverged(f"Training diverged: some weights are no longer finite. {self.remedy()}")

    on_train_end = on_validation_start

    def remedy(self) -> str:
        """What to change when training diverges."""
        return f"Set model.learning_rate below {self.settings.learning_rate:g}."
