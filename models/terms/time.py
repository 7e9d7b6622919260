"""Preferences and rating habits that change with the date and the time of day."""

from collections.abc import Iterator

import torch
from torch import Tensor

from penchant.datamodules.data.durations import DAY
from penchant.datamodules.data.interactions import Interactions
from penchant.models.terms.base import BIN_BITS, Feature, Query, Term, item_key, user_key
from penchant.models.terms.settings import TermSettings


class TimeTerm(Term):
    """A time outside the training range takes the nearest date bin, and no time takes the latest."""

    needs_times = True
    span: Tensor  # the first and last training times

    def __init__(self, data: Interactions, settings: TermSettings) -> None:
        super().__init__(data, settings)
        self.register_buffer("span", torch.zeros(2, dtype=torch.float64))

    def initialize(self) -> None:
        self.span = torch.stack(self.times.aminmax())

    def progress(self, query: Query) -> Tensor:
        """From 0 at the first training time to 1 at the last."""
        first, last = self.span
        return ((query.times - first) / (last - first).clamp(min=1e-9)).nan_to_num(1).clamp(0, 1)

    def date_bins(self, query: Query) -> Tensor:
        return (self.progress(query) * self.settings.date_bins).long().clamp(max=self.settings.date_bins - 1)

    def day_bins(self, query: Query) -> Tensor:
        """Equal parts of the day, in UTC."""
        return (query.times.nan_to_num() % DAY * self.settings.day_bins / DAY).long()


class Date(TimeTerm, name="date"):
    """A user bias and an item bias for each date bin, a user bias for each day, and a user factor that is
    interpolated between `date_knots` even knots, or with none is one for each date bin.
    """

    def features(self, query: Query) -> Iterator[Feature]:
        users, bins, knots = query.users, self.date_bins(query), self.settings.date_knots
        damping = self.settings.damping
        yield Feature.each("user bias", "bias", "user", user_key(users, bins), damping.date_user_bias)
        yield Feature.each("item bias", "bias", "item", item_key(query.items, bins), damping.date_item_bias)
        days = (query.times.nan_to_num() // DAY).long() % 2**BIN_BITS
        yield Feature.each("day", "bias", "user", user_key(users, days), damping.day_bias, where=~query.times.isnan())
        if knots < 2:
            yield Feature.each("taste", "user", "user", user_key(users, bins), damping.date_factor)
            return
        position = self.progress(query) * (knots - 1)
        before = position.long().clamp(max=knots - 2)
        for knot in (before, before + 1):
            nearness = 1 - (position - knot).abs()
            yield Feature.each("taste", "user", "user", user_key(users, knot), damping.date_factor * nearness)


class TimeOfDay(TimeTerm, name="time_of_day"):
    """A user bias and a user factor for each part of the day."""

    def features(self, query: Query) -> Iterator[Feature]:
        keys, timed = user_key(query.users, self.day_bins(query)), ~query.times.isnan()
        yield Feature.each("bias", "bias", "user", keys, self.settings.damping.time_of_day_bias, where=timed)
        yield Feature.each("taste", "user", "user", keys, self.settings.damping.time_of_day_factor, where=timed)


class TimeFactors(TimeTerm, name="time_factors"):
    """z += w_u·x_date + w_u·y_time + x_date·y_time, with x and y shared by all users."""

    products = ("w", "x"), ("w", "y"), ("x", "y")

    def features(self, query: Query) -> Iterator[Feature]:
        yield Feature.each("w", "w", "user", user_key(query.users))
        yield Feature.each("x", "x", "user", self.date_bins(query))
        yield Feature.each("y", "y", "user", self.day_bins(query), where=~query.times.isnan())
