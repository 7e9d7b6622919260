"""What the datamodules share. A batch is a large slice of an epoch: no workers, no Python for each row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.evaluation.evaluator import Evaluator

SLICE_SIZE = 2**21  # examples: enough to hide the cost of a step, and small beside the factors


def seed_torch(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` would also seed the cards that are not in use."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


@dataclass
class Epoch:
    """A sized iterable, which is all that Lightning asks of a loader."""

    batches: Callable[[], Iterator]
    length: int

    def __iter__(self) -> Iterator:
        return self.batches()

    def __len__(self) -> int:
        return self.length


class DataModule[Batch: Any](LightningDataModule):
    """Deals out the users in a new random order each epoch, as slices for kernels or as shuffled minibatches."""

    def __init__(
        self, data: Interactions, examples_per_user: Tensor, batch_size: int | None, slice_size: int = SLICE_SIZE
    ) -> None:
        super().__init__()
        self.data, self.examples_per_user, self.batch_size = data, examples_per_user, batch_size
        self.examples = int(examples_per_user.sum())
        self.slices = ceil(self.examples / slice_size)
        self.batches_per_slice = ceil(self.examples / self.slices / batch_size) if batch_size else 1
        self.seed = 0
        self.evaluator: Evaluator | None = None

    def cut_into(self, batches: int) -> None:
        """Make an epoch of a kernel at least that many batches."""
        if self.batch_size is None:
            self.slices = max(self.slices, min(batches, int(self.examples_per_user.count_nonzero())))

    def slice(self, users: Tensor, seed: int) -> Batch:
        """The examples of the given users, each user's side by side. `batch[positions]` picks some."""
        raise NotImplementedError

    def batches(self, epoch: int) -> Iterator[Batch]:
        order_seed, *seeds = np.random.SeedSequence([self.seed, epoch]).generate_state(1 + self.slices).tolist()
        device = self.examples_per_user.device
        generator = torch.Generator(device).manual_seed(order_seed)
        users = self.examples_per_user.nonzero().squeeze(1).int()
        # Indexing with brackets would wake torch's threads, which then spin on the cores that the kernels need.
        users = users.index_select(0, torch.randperm(len(users), generator=generator, device=device))
        edges = torch.arange(1, self.slices, device=device) * self.examples // self.slices
        cuts = torch.searchsorted(self.examples_per_user.index_select(0, users).cumsum(0), edges).tolist()
        for some_users, seed in zip(users.tensor_split(cuts), seeds, strict=True):
            examples = self.slice(some_users, seed)
            if self.batch_size is None:
                yield examples
            else:
                shuffled = torch.randperm(len(examples), generator=generator, device=device)
                yield from (examples[part] for part in shuffled.tensor_split(self.batches_per_slice))

    def train_dataloader(self) -> Epoch:
        def current() -> Iterator[Batch]:
            assert self.trainer is not None
            epoch, device = self.trainer.current_epoch, self.examples_per_user.device
            # A model's own draws, such as dropout, then repeat after a resume.
            seed_torch(int(np.random.SeedSequence([self.seed, epoch, 1]).generate_state(1)[0]), device)
            yield from self.batches(epoch)

        return Epoch(current, self.slices * self.batches_per_slice)

    def val_dataloader(self) -> Epoch:
        return Epoch(lambda: iter([self.evaluator]), 1)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # made where it is used
