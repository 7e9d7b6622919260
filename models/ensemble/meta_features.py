"""An ensemble's inputs besides its members' scores: mostly counts, which say how much evidence the members had."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor, nn

from penchant import kernels
from penchant.datamodules.data.durations import DAY
from penchant.datamodules.data.interactions import Interactions
from penchant.kernels import Sparse
from penchant.models.terms.timeline import Timeline

NEIGHBORS, ITEM_FEATURES = 20, 32


def _summary(rows: Sparse, values: Tensor) -> list[Tensor]:
    """The mean and the variance of each row."""
    counts = rows.counts.clamp(min=1)
    means = rows.sum_rows(values) / counts
    return [means, rows.sum_rows((values - means[rows.rows]).square()) / counts]


def _extremes(rows: Sparse, values: Tensor) -> list[Tensor]:
    ends = (torch.segment_reduce(values, end, offsets=rows.indptr, unsafe=True) for end in ("min", "max"))
    return [end.where(rows.counts > 0, 0) for end in ends]


class MetaFeatures(nn.Module):
    """Features of the user, the item and the pair. The items' are stored, so that fold-in and `forget` keep them."""

    items: Tensor  # (items, columns), of which the first is the count
    neighbors: Tensor
    now: Tensor  # the latest training time

    def __init__(self, data: Interactions, count_floor: int = 0) -> None:
        super().__init__()
        self.data, self.count_floor = data, count_floor
        self.register_buffer("items", torch.empty(0))
        self.register_buffer("neighbors", torch.empty(0, dtype=torch.int32))
        self.register_buffer("now", torch.tensor(0, dtype=torch.float64))

    def initialize(self) -> None:
        data = self.data
        by_item, values = data.by_item()
        activity = data.seen.counts.log1p()[by_item.indices]
        columns = [by_item.counts.clamp(min=self.count_floor), *_summary(by_item, values), *_summary(by_item, activity)]
        if data.times is not None and data.calendar:
            self.now = data.times.max()
            ages = data.by_item(self.days_ago(data.times))[1]
            columns += [*_extremes(by_item, ages), _summary(by_item, ages)[0]]
        if data.metadata.taxonomy is not None:
            columns.append(data.metadata.taxonomy.levels)
        if data.metadata.features is not None:
            columns += data.metadata.features[:, :ITEM_FEATURES].unbind(1)
        self.items, ones = torch.column_stack(columns).float(), torch.ones_like(values)
        self.neighbors, _ = kernels.item_neighbors(data.seen, ones, by_item, ones, NEIGHBORS, 5, False)

    def days_ago(self, times: Tensor) -> Tensor:
        return ((self.now - times) / DAY).float()

    @cached_property
    def users(self) -> Tensor:
        """(users, columns), of which the second is the mean value."""
        data, seen = self.data, self.data.seen
        columns = [seen.counts, *_summary(seen, data.values), *_summary(seen, self.items[seen.indices, 0].log1p())]
        if data.times is not None and data.calendar:
            latest, first = _extremes(seen, self.days_ago(data.times))
            days = (seen.rows.long() << 32 | (data.times // DAY).long() & 0xFFFFFFFF).unique()
            columns += [(days >> 32).bincount(minlength=data.user_count), first - latest, latest]
        return torch.column_stack(columns).float()

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.data, self.data.values)

    def _rated(self, users: Tensor, count: Tensor, total: Tensor) -> Iterator[Tensor]:
        """How many of some rows a user has, and how far they lie from the user's mean."""
        yield count
        yield (total - count * self.users[users, 1]) / (count + 1)

    def _of_pair(self, users: Tensor, items: Tensor, times: Tensor | None) -> Iterator[Tensor]:
        data = self.data
        entries = kernels.find(data.seen, users, self.neighbors[items])
        yield from self._rated(users, (entries >= 0).sum(1), (data.values[entries] * (entries >= 0)).sum(1))
        if (taxonomy := data.metadata.taxonomy) is not None:
            lineages, _ = taxonomy.nodes.take(items)
            entries = kernels.find(data.seen, users[lineages.rows], taxonomy.node_items[lineages.indices])
            found = (entries >= 0).float()
            yield from self._rated(users, lineages.sum_rows(found), lineages.sum_rows(found * data.values[entries]))
        if data.times is not None and data.calendar:
            line, timed = self.timeline, times is not None
            times = self.now.expand(len(users)) if times is None else times
            yield self.days_ago(times)
            for reach in (0.5, 300, DAY / 2):  # the same moment, session and day
                start, stop = (line.place(users, times + side * timed) for side in (-reach, reach))
                yield from self._rated(users, stop - start, (line.sums[stop] - line.sums[start]).float())

    def forward(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        return torch.column_stack([self.users[users], self.items[items], *self._of_pair(users, items, times)])
