"""An epoch as batches. They are made in bulk on the model's device, with no workers and no Python for each row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.interactions import Interactions

SLICE_SIZE = 2**21  # examples: enough to hide the cost of a step, and small beside the factors


@dataclass
class Epoch:
    """A sized iterable, which is all that Lightning asks of a dataloader."""

    batches: Callable[[], Iterator]
    length: int

    @classmethod
    def of(cls, *batches: Any) -> Epoch:
        return cls(batches.__iter__, len(batches))

    def __iter__(self) -> Iterator:
        return self.batches()

    def __len__(self) -> int:
        return self.length


class Loader[Batch: Any]:
    """Takes the users in a new random order each epoch, and cuts their examples into slices.

    With `batch_size=None` a whole slice is one batch, as a fused kernel wants. Otherwise each slice is shuffled into
    minibatches. A subclass writes `slice`.
    """

    def __init__(
        self, data: Interactions, examples_per_user: Tensor, batch_size: int | None, slice_size: int = SLICE_SIZE
    ) -> None:
        self.data, self.examples_per_user, self.batch_size = data, examples_per_user, batch_size
        self.examples = int(examples_per_user.sum())
        self.slices = ceil(self.examples / slice_size)
        self.batches_per_slice = ceil(self.examples / self.slices / batch_size) if batch_size else 1

    def __len__(self) -> int:
        return self.slices * self.batches_per_slice

    def slice(self, users: Tensor, seed: int) -> Batch:
        """The examples of the given users, each user's side by side. `batch[positions]` must pick some of them."""
        raise NotImplementedError

    def cut_into(self, batches: int) -> None:
        """Make the slices small enough that an epoch has at least that many batches."""
        if self.batch_size is None:
            self.slices = max(self.slices, min(batches, int(self.examples_per_user.count_nonzero())))

    def batches(self, epoch: int, seed: int = 0, rank: int = 0, world_size: int = 1) -> Iterator[Batch]:
        """One epoch's batches, which depend only on `epoch` and `seed`. Under DDP each rank gets part of each."""
        order_seed, *seeds = np.random.SeedSequence([seed, epoch]).generate_state(1 + self.slices).tolist()
        device = self.examples_per_user.device
        generator = kernels.seeded_generator(order_seed, device)
        users = self.examples_per_user.nonzero().squeeze(1).int()
        # Indexing with brackets would wake torch's threads, which then spin on the cores that the kernels need.
        users = users.index_select(0, torch.randperm(len(users), generator=generator, device=device))
        edges = torch.arange(1, self.slices, device=device) * self.examples // self.slices
        cuts = torch.searchsorted(self.examples_per_user.index_select(0, users).cumsum(0), edges).tolist()
        for some_users, slice_seed in zip(users.tensor_split(cuts), seeds, strict=True):
            examples = self.slice(some_users, slice_seed)
            if self.batch_size is None:
                yield examples
            else:
                shuffled = torch.randperm(len(examples), generator=generator, device=device)
                yield from (examples[part[rank::world_size]] for part in shuffled.tensor_split(self.batches_per_slice))
