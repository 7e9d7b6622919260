"""The one parser of times, for the cells of a table and for `time=`."""

from contextlib import suppress

import numpy as np
import pandas as pd
from numpy import ndarray

from penchant.datamodules.reading.numbers import Parsed, best_fit, parse_numbers

LATEST_SECOND = 1e11  # the year 5138: larger numbers count in finer units
SPREADSHEET_1970, SPREADSHEET_2100 = 25_569, 73_051
CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %I:%M%p"
DIGIT_DATES = {1: "%Y%m%d", 10**4: "%Y%m%d%H%M", 10**6: "%Y%m%d%H%M%S"}  # by their size beside 20240314
ROUNDED_UP = r"([ T]\d\d?(?::\d\d)?):60\b"  # as in 09:60, which spreadsheets take for 10:00


def parse_times(text: pd.Series, day_first: bool | None) -> Parsed[bool]:
    """Read cells as Unix seconds. A time with no zone is UTC.

    Args:
        text: The cells, with no spaces around them.
        day_first: How to read 01/02/2024 if the other cells do not settle it.

    Returns:
        The seconds, NaN where a cell is no time, and whether the day came first.
    """
    filled = (text != "").sum()
    if 2 * text.str.contains(r"\d[-/:]").sum() < filled:  # or else most are dates, and this would be wasted
        numbers = parse_numbers(text, "point", False).values
        if 2 * np.isfinite(numbers).sum() > filled:
            return Parsed(epoch_seconds(numbers), None)
    text = text.str.removesuffix(" UTC")
    seconds = _iso_seconds(text)
    if np.isfinite(seconds).all():
        return Parsed(seconds, None)
    text, carried = _without_sixtieth_minute(text)
    seconds = _iso_seconds(text)
    text = text.where(np.isnan(seconds), "").str.replace(r"^(\w+)[-./ ](\w+),?[-./ ](\d+),?", r"\1/\2/\3", regex=True)
    orders = {True: "%d/%m", False: "%m/%d"}
    return best_fit({key: np.fmin(seconds, _dates(text, order)) + carried for key, order in orders.items()}, day_first)


def seconds_of(moments: pd.Series) -> ndarray:
    """Datetimes as Unix seconds."""
    return np.array((pd.to_datetime(moments, utc=True) - pd.Timestamp("1970", tz="UTC")).dt.total_seconds(), np.float64)


def epoch_seconds(numbers: ndarray) -> ndarray:
    """Seconds, from any finer unit, from a spreadsheet's day numbers, or from dates such as 20240314. In place."""
    known = np.isfinite(numbers)
    low, high = np.min(numbers, where=known, initial=np.inf), np.max(numbers, where=known, initial=0)
    if SPREADSHEET_1970 < low <= high < SPREADSHEET_2100:
        return np.round((numbers - SPREADSHEET_1970) * 86_400, 3)
    for scale, layout in DIGIT_DATES.items():
        if 19_700_101 * scale <= low <= high <= 21_000_101 * scale:
            distinct, places = np.unique(numbers[known].astype(np.int64), return_inverse=True)
            with suppress(ValueError):
                numbers[known] = seconds_of(pd.to_datetime(pd.Series(distinct).astype(str), format=layout))[places]
                return numbers
    while np.max(numbers, where=known, initial=0) > LATEST_SECOND:
        finer = numbers > LATEST_SECOND
        # A gap of a factor of ten between dates in this era and later ones means that the units are mixed.
        below = np.max(numbers, where=~finer & known, initial=0)
        np.divide(numbers, 1000, out=numbers, where=finer if 1e8 < below < LATEST_SECOND / 10 else True)
    return numbers


def _iso_seconds(text: pd.Series) -> ndarray:
    return seconds_of(pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce"))


def _without_sixtieth_minute(text: pd.Series) -> tuple[pd.Series, ndarray]:
    """With :59 for a minute or second of :60, and the seconds that this takes off."""
    minutes, seconds = (text.str.contains(rf"[ T]\d\d?{clock}\b") for clock in (":60", r":\d\d:60"))
    return text.str.replace(ROUNDED_UP, r"\1:59", regex=True), np.where(minutes, 60, seconds)


def _dates(text: pd.Series, order: str) -> ndarray:
    seconds, filled = np.full(len(text), np.nan), (text != "").to_numpy()
    for date in (f"{order}/%Y", f"{order}/%y", "%Y/%m/%d", "%d/%b/%Y", "%d/%b/%y", "%b/%d/%Y", "%d/%B/%Y", "%B/%d/%Y"):
        for clock in CLOCKS:
            if (unread := np.isnan(seconds) & filled).any():
                seconds[unread] = seconds_of(pd.to_datetime(text[unread], format=date + clock, errors="coerce"))
    return seconds
