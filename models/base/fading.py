"""Time-decayed counts, in which an event of age t counts 0.5^(t / half-life).

A half-life is in seconds for data with dates, and in positions for sequences. `time` is the moment to count up to.
"""

import torch
from torch import Tensor

from penchant.datamodules.data import columns
from penchant.datamodules.data.durations import DAY, seconds_in
from penchant.datamodules.data.interactions import Interactions

MAX_HALF_LIVES = 40  # past this a float32 product would be subnormal, and slow
SAMPLE = 50_000


def in_time_units(half_life: float | str, data: Interactions) -> float:
    """Convert a half-life such as "30d" to seconds. A plain number is in days or, for sequences, in positions."""
    return seconds_in(half_life) if isinstance(half_life, str) else half_life * (DAY if data.calendar else 1)


def latest_time(data: Interactions) -> float:
    """The end of the data. A few rows with a wrong date far in the future do not move it."""
    assert data.times is not None
    latest = columns.largest(data.times, len(data) // 2000 + 1)
    return float(latest[latest <= latest[-1] + DAY * span_in_days(data) / 10][0])


def span_in_days(data: Interactions) -> float:
    """The days that the data covers, without the earliest and the latest 1% of the pairs."""
    assert data.times is not None
    times = columns.sample(data.times, SAMPLE)
    return max(float(times.quantile(times.new_tensor([0.01, 0.99])).diff()), 1) / DAY


def fade(ages: Tensor, half_life: float) -> Tensor:
    return (ages / -half_life).float().clamp_(-MAX_HALF_LIVES, 0).exp2_()


def fade_after_the_end(data: Interactions, half_life: float, time: float | None) -> float:
    """How much more everything has faded at a time after the end of the data."""
    if time is None or not data.calendar:
        return 1
    return 0.5 ** min(max(time - latest_time(data), 0) / half_life, MAX_HALF_LIVES)


def faded_counts(data: Interactions, half_life: float, time: float | None, end: float | None = None) -> Tensor:
    """For each of `data.positives`, the faded count of its events up to `time`.

    Ages run back from `end` or, without one, from each user's last event.
    """
    assert data.times is not None
    events, time = data.timed_events, time if data.calendar else None
    counted = (
        data.is_positive(events.values) if time is None else data.is_positive(events.values) & (events.times <= time)
    )
    if end is None:
        bounds, times = events.indptr[data.seen.indptr], events.times.where(counted, -torch.inf)
        ends = torch.segment_reduce(times, "max", offsets=bounds, unsafe=True)
        ages = ends.repeat_interleave(bounds.diff(), output_size=len(times)) - events.times
    else:
        ages = end - events.times
    weights = fade(ages, half_life).mul_(counted)
    counts = weights if data.events is None else events.by_pair.sum_rows(weights)
    return counts if data.positives is data.seen else counts[data.is_positive(data.values)]


def recent_popularity(data: Interactions, half_life: float, time: float | None = None) -> Tensor:
    """Each item's faded count. Sequences have no common clock, so there it is the plain count."""
    if data.times is None or not data.calendar:
        return data.popularity
    end, totals = min(latest_time(data), torch.inf if time is None else time), data.values.new_zeros(data.item_count)
    for block in data.in_blocks():
        totals.index_add_(0, block.positives.indices, faded_counts(block, half_life, time, end))
    return totals
