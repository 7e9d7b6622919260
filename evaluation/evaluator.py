"""An evaluator holds held-out rows, and measures any scorer on them."""

from typing import Protocol

import torch
from numpy import ndarray
from torch import Tensor

from penchant.evaluation.breakdown import Outcomes
from penchant.kernels import Sparse


class Scorer(Protocol):
    """What an evaluator needs of a model. `Ranker` is the usual one, and documents the methods."""

    def predict(
        self, users: Tensor, items: Tensor, times: Tensor | None = None, contexts: Tensor | None = None
    ) -> Tensor: ...

    def score_all(self, users: Tensor) -> Tensor: ...

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]: ...


class Evaluator(Protocol):
    monitor: str  # the metric that picks the best epoch
    cost: float  # the time that `measure` takes, in training examples
    outcomes: Outcomes  # of the last `measure`, in a final evaluator

    def measure(self, scorer: Scorer) -> dict[str, float]: ...

    def portable(self) -> Evaluator:
        """A copy with only the rows that it reads, to send to another rank."""

    def resamples(self) -> dict[str, ndarray]:
        """Each metric of the last `measure`, on each bootstrap sample."""

    def by_group(self) -> tuple[Tensor, dict[str, Tensor]]:
        """The size of each group of users, and each metric's sum over it in the last `measure`."""


def sample(population: Tensor, size: int | None) -> Tensor:
    """At most `size` members, the same ones in every run."""
    if size is None or len(population) <= size:
        return population
    chosen = torch.randperm(len(population), generator=torch.Generator().manual_seed(0), device="cpu")[:size]
    return population[chosen.sort().values.to(population.device)]
