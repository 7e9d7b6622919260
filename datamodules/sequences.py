"""Each user's items in order, for models that predict the next one."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from penchant import kernels
from penchant.datamodules.base import DataModule
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.loader import Loader
from penchant.errors import InputError
from penchant.kernels import Sparse

PADDING = -1


@dataclass(frozen=True)
class Sequences:
    """Users' sequences, laid end to end and cut into rows of equal length, so that short ones need no padding."""

    users: Tensor  # (rows, length): whose item each is, or `PADDING`
    items: Tensor  # (rows, length), the oldest first
    targets: Tensor  # (rows, length): the same user's next item

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, positions: Tensor) -> Sequences:
        return Sequences(self.users[positions], self.items[positions], self.targets[positions])


def in_order(data: Interactions, users: Tensor, generator: torch.Generator | None = None) -> Sparse:
    """A row for each of the users, of their positives from the oldest to the latest, with any repeats.

    Items of one time, such as a basket, are shuffled if there is a generator, and otherwise in the order of their ids.
    """
    if data.times is None:
        raise InputError(
            "This model needs the order of each user's items. Set data.columns.time, or data.format=sequences."
        )
    pairs, entries = data.seen.take(users)
    events = data.timed_events.of_pairs(entries)
    is_positive = data.is_positive(events.values)
    rows = Sparse(events.indptr[pairs.indptr], pairs.indices[events.by_pair.rows]).where(is_positive)
    times = events.times[is_positive]
    order = torch.arange(len(times), device=times.device)
    if generator is not None:
        order = torch.randperm(len(times), generator=generator, device=times.device)
    order = order[times[order].argsort(stable=True)]
    order = order[rows.rows[order].argsort(stable=True)]
    return Sparse(rows.indptr, rows.indices[order])


class SequencesLoader(Loader[Sequences]):
    """One example for each positive but a user's first. A minibatch holds about `batch_size` of them.

    The users come in a new order each epoch, so a sequence is cut at other places each time.
    """

    def __init__(self, data: Interactions, batch_size: int | None = None, length: int = 50) -> None:
        self.length = length
        counts = in_order(data, torch.arange(data.user_count, device=data.values.device)).counts
        if not (counts > 1).any():
            raise InputError("No user has two positives, so there is no next item to learn from. Try model=ials.")
        super().__init__(data, (counts - 1).clamp(min=0), batch_size and max(batch_size, length))

    def slice(self, users: Tensor, seed: int) -> Sequences:
        sequences = in_order(self.data, users, kernels.seeded_generator(seed, users.device))
        owners, items = users[sequences.rows], sequences.indices
        has_next = owners[:-1] == owners[1:]

        def cut(column: Tensor, padding: int) -> Tensor:
            column = column[has_next].long()
            return pad(column, (0, -len(column) % self.length), value=padding).view(-1, self.length)

        return Sequences(cut(owners[:-1], PADDING), cut(items[:-1], 0), cut(items[1:], 0))


class SequencesDataModule(DataModule):
    """Batches of `Sequences`, for sasrec. The data needs times, or `format="sequences"`."""

    loader = SequencesLoader
