"""A small neural network that corrects a linear blend. Members' scores combine smoothly, and trees only step."""

from collections.abc import Callable
from itertools import pairwise
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

HIDDEN = 64, 32
EPOCHS, BATCH, MIN_STEPS = 6, 4096, 200
LEARNING_RATE, WEIGHT_DECAY = 5e-3, 0.05
FURTHEST = 6  # standard deviations; an input beyond anything seen in training must not throw the score


def _compressed(inputs: Tensor) -> Tensor:
    """Counts and scores have long tails."""
    return inputs.abs().log1p().copysign(inputs)


class Network(nn.Module):
    """Each layer is a table of weights, with its biases in the last row. All are empty until `fit`."""

    means: Tensor
    deviations: Tensor
    first: Tensor
    second: Tensor
    last: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("means", "deviations", "first", "second", "last"):
            self.register_buffer(name, torch.empty(0))

    @property
    def is_fitted(self) -> bool:
        return bool(len(self.last))

    def forward(self, inputs: Tensor) -> Tensor:
        return self._output(self._standardized(inputs))

    def _standardized(self, inputs: Tensor) -> Tensor:
        return ((_compressed(inputs) - self.means) / self.deviations).clamp_(-FURTHEST, FURTHEST)

    def _output(self, rows: Tensor) -> Tensor:
        for layer in (self.first, self.second):
            rows = silu(torch.addmm(layer[-1], rows, layer[:-1]))
        return rows @ self.last[:-1] + self.last[-1]

    @torch.enable_grad()
    def fit(
        self, inputs: Tensor, line: Tensor, targets: Tensor, loss: Callable[[Tensor, Tensor], Tensor], seed: int
    ) -> None:
        """Minimise `loss(line + output, targets)`, from an output of 0."""
        generator = torch.Generator().manual_seed(seed)
        deviations, self.means = torch.std_mean(_compressed(inputs), 0, correction=0)
        self.deviations = deviations.where(deviations > 1e-6, 1)
        self.first, self.second = (
            torch.randn(before + 1, after, generator=generator) / (3 * before) ** 0.5
            for before, after in pairwise([inputs.shape[1], *HIDDEN])
        )
        self.last = torch.zeros(HIDDEN[-1] + 1)

        rows, batches = self._standardized(inputs), max(ceil(len(inputs) / BATCH), MIN_STEPS // EPOCHS)
        layers = [layer.requires_grad_() for layer in (self.first, self.second, self.last)]
        optimizer = torch.optim.AdamW(layers, weight_decay=WEIGHT_DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=EPOCHS * batches)
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(rows), generator=generator).tensor_split(min(batches, len(rows))):
                optimizer.zero_grad()
                loss(line[batch] + self._output(rows[batch]), targets[batch]).backward()
                optimizer.step()
                schedule.step()
        self.first, self.second, self.last = (layer.detach() for layer in layers)
