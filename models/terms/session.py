"""A user's mood, as their latest ratings show it."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from penchant.models.terms.base import Feature, Query, RatingTerm
from penchant.models.terms.timeline import Timeline


class Session(RatingTerm, name="session"):
    """z += w·(mean of the user's earlier ratings in this run − mean of all their earlier ratings).

    A run has gaps of less than `session_gap` seconds. Ratings at the very same time are not earlier.
    A run's mean is less sure when it is short, so each doubling of its length has its own w, up to `session_weights`.
    """

    needs_times = True

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.data, self.ratings)

    @cached_property
    def run_starts(self) -> Tensor:
        """Where each rating's run begins on the timeline."""
        _, keys, times, _ = self.timeline
        opens_run = torch.ones_like(keys, dtype=torch.bool)
        opens_run[1:] = (times.diff() >= self.settings.session_gap) | ((keys >> 32).diff() != 0)
        return (torch.arange(len(keys), device=keys.device) * opens_run).cummax(0).values

    def features(self, query: Query) -> Iterator[Feature]:
        line, first = self.timeline, self.data.seen.indptr[query.users]
        end = line.place(query.users, query.times)
        in_run = (end > first) & (query.times - line.times[end - 1] < self.settings.session_gap)
        start = self.run_starts[end - 1]
        mood = (line.sums[end] - line.sums[start]) / (end - start) - (line.sums[end] - line.sums[first]) / (end - first)
        lengths = (end - start).clamp(1, 2 ** (self.settings.session_weights - 1)).log2()
        values = self.settings.damping.session * mood
        yield Feature.each("mood", "weight", "user", lengths, values, where=in_run & (start > first))
