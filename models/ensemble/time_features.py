"""What a ranking ensemble knows of time: repeats, how long ago, the usual gaps, and each item's trend and age.

Every feature looks back from the end of the rows that the model has, so none can see what it is to predict.
"""

from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, nn

from penchant import kernels
from penchant.datamodules.data.durations import DAY
from penchant.datamodules.data.interactions import Interactions
from penchant.models.base.fading import faded_counts, latest_time, recent_popularity, span_in_days

ITEM_HALF_LIVES = 1 / 300, 1 / 80, 1 / 20, 1 / 5  # as shares of the span of the data
OWN_HALF_LIVES = 1 / 30, 1 / 8, 1 / 2
OWN_HALF_LIVES_IN_POSITIONS = 2, 8, 40
PRIOR_PAIRS = 5


class TimeFeatures(nn.Module):
    """Times are in days, or in positions. The items' features are stored, so that fold-in keeps them."""

    items: Tensor  # (items, columns)
    clock: Tensor  # the end of the data, and its span

    def __init__(self, data: Interactions) -> None:
        super().__init__()
        self.data = data
        self.register_buffer("items", torch.empty(0))
        self.register_buffer("clock", torch.zeros(2, dtype=torch.float64))

    def initialize(self) -> None:
        data, events = self.data, self.data.timed_events.by_pair
        self.clock = self.clock.new_tensor([latest_time(data), span_in_days(data) * DAY])

        def by_item(values: Tensor, reduce: str = "sum") -> Tensor:
            zeros = values.new_zeros(data.item_count)
            return zeros.scatter_reduce_(0, data.seen.indices.long(), values, reduce, include_self=False).float()

        repeated = (events.counts > 1).float()
        first, last = (self._ages(times) for times in self._first_and_last_times)
        gaps = by_item(first - last) / by_item(events.counts - 1.0).clamp(min=1)
        columns = [by_item(repeated) / (data.item_counts + PRIOR_PAIRS), gaps]
        if data.calendar:
            counts = [
                recent_popularity(data, half_life * float(self.clock[1])) for half_life in (*ITEM_HALF_LIVES, torch.inf)
            ]
            shares = [(each + 0.1) / each.sum() * 1000 for each in counts]
            columns += [*shares[:-1], *(newer / older for newer, older in pairwise(shares))]
            columns += [shares[1] / shares[-1], by_item(first, "amax")]
        else:
            columns.append(by_item(last.log1p(), "mean"))  # items that come late in sequences are rising
        self.items = torch.column_stack(columns)

    @property
    def _first_and_last_times(self) -> tuple[Tensor, Tensor]:
        """The times of each pair's first and last events."""
        events = self.data.timed_events
        assert self.data.times is not None
        return torch.segment_reduce(events.times, "min", offsets=events.indptr, unsafe=True), self.data.times

    def _ages(self, times: Tensor) -> Tensor:
        """How long ago each pair's time was: in days or, in sequences, in positions before the user's last event."""
        data = self.data
        if data.calendar:
            return ((self.clock[0] - times) / DAY).float()
        assert data.times is not None
        return (
            torch.segment_reduce(data.times, "max", offsets=data.seen.indptr, unsafe=True)[data.seen.rows] - times
        ).float()

    @cached_property
    def _baskets(self) -> tuple[Tensor, Tensor]:
        """How many baskets each user has, and for each pair how many of them came after it."""
        data, events = self.data, self.data.timed_events
        moments, places = events.times.unique(return_inverse=True)
        baskets = (data.seen.rows.long()[events.by_pair.rows] << 32 | places).unique()
        counts = (baskets >> 32).bincount(minlength=data.user_count)
        assert data.times is not None
        latest = torch.searchsorted(baskets, data.seen.rows.long() << 32 | torch.searchsorted(moments, data.times))
        return counts, counts.cumsum(0)[data.seen.rows] - 1 - latest

    @cached_property
    def users(self) -> Tensor:
        """Each user's number of baskets, mean basket size and share of repeats."""
        data, (baskets, _) = self.data, self._baskets
        events = data.timed_events.indptr[data.seen.indptr].diff()
        return torch.column_stack([baskets, events / baskets.clamp(min=1), 1 - data.seen.counts / events.clamp(min=1)])

    @cached_property
    def pairs(self) -> Tensor:
        """A row for each of the user's own pairs, and a last one of −1 for any other."""
        data, (baskets, baskets_since) = self.data, self._baskets
        counts, (first, last) = data.timed_events.by_pair.counts, map(self._ages, self._first_and_last_times)
        gaps = ((first - last) / (counts - 1)).where(counts > 1, -1)
        overdue = (last / gaps.clamp(min=0.5)).where(counts > 1, -1)
        columns = [counts, counts / baskets[data.seen.rows], last, first, gaps, overdue, baskets_since, data.values]
        half_lives = (
            [share * float(self.clock[1]) for share in OWN_HALF_LIVES] if data.calendar else OWN_HALF_LIVES_IN_POSITIONS
        )
        for half_life in half_lives:
            faded = faded_counts(data, half_life, None)
            columns.append(torch.zeros_like(last).masked_scatter_(data.is_positive(data.values), faded))
        return nn.functional.pad(torch.column_stack(columns).float(), (0, 0, 0, 1), value=-1)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        columns = [self.users[users], self.items[items]]
        if self.data.repeats:
            columns.append(self.pairs[kernels.find(self.data.seen, users, items)])
        return torch.column_stack(columns)
