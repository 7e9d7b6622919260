"""A user's mood, as their latest ratings show it."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from penchant.models.terms.base import Feature, Query, RatingTerm


class Timeline(NamedTuple):
    """The training ratings by user and time."""

    moments: Tensor  # every distinct time
    keys: Tensor  # the user, then the time's place among `moments`
    times: Tensor
    run_starts: Tensor  # where each rating's run begins
    sums: Tensor  # of the ratings before each place


class Session(RatingTerm, name="session"):
    """z += w·(mean of the user's earlier ratings in this run − mean of all their earlier ratings).

    A run has gaps of less than `session_gap` seconds. Ratings at the very same time are not earlier.
    A run's mean is less sure when it is short, so each doubling of its length has its own w.
    """

    needs_times = True

    @cached_property
    def timeline(self) -> Timeline:
        moments, places = self.times.unique(return_inverse=True)
        keys, order = (self.data.seen.rows.long() << 32 | places).sort(stable=True)
        times = self.times[order]
        opens_run = torch.ones_like(keys, dtype=torch.bool)
        opens_run[1:] = (times.diff() >= self.settings.session_gap) | ((keys >> 32).diff() != 0)
        run_starts = (torch.arange(len(keys), device=keys.device) * opens_run).cummax(0).values
        return Timeline(
            moments, keys, times, run_starts, torch.nn.functional.pad(self.ratings[order].double().cumsum(0), (1, 0))
        )

    def features(self, query: Query) -> Iterator[Feature]:
        line, first = self.timeline, self.data.seen.indptr[query.users]
        end = torch.searchsorted(line.keys, query.users.long() << 32 | torch.searchsorted(line.moments, query.times))
        in_run = (end > first) & (query.times - line.times[end - 1] < self.settings.session_gap)
        start = line.run_starts[end - 1]
        mood = (line.sums[end] - line.sums[start]) / (end - start) - (line.sums[end] - line.sums[first]) / (end - first)
        lengths = (end - start).clamp(1, 16).log2()
        yield Feature.each("mood", "weight", "user", lengths, 0.3 * mood, where=in_run & (start > first))
