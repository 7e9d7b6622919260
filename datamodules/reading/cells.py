"""Columns of cells as ids, numbers and times. A cell that cannot be read is named with its line."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from penchant.datamodules.data.ids import Ids, distinct_cells, is_text
from penchant.datamodules.data.limits import MAX_ID_LENGTH, MAX_IDS, require_count
from penchant.datamodules.reading.numbers import parse_numbers
from penchant.datamodules.reading.table import Table
from penchant.errors import InputError

MAX_VALUE = 1e12  # sums of squares must stay within float32
ROWS_AT_ONCE = 2**20
LATEST_SECOND = 1e11  # the year 5138: larger times count in finer units
SPREADSHEET_1970, SPREADSHEET_2100 = 25_569, 73_051
CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"


@dataclass(frozen=True)
class Cells:
    table: Table
    role: str
    column: pa.ChunkedArray

    def refuse(self, bad: Any, problem: str) -> None:
        """Raise if the mask marks any cell."""
        if (bad := np.asarray(bad)).any():
            row = int(bad.argmax())
            cell = self.column[row].as_py()
            what = (
                f"the {self.role} is missing"
                if cell is None or not str(cell).strip()
                else f"the {self.role} {str(cell)[:60]!r} {problem}"
            )
            more = f" {bad.sum():,} rows are like this." if bad.sum() > 1 else ""
            raise InputError(f"{self.table.locate(row)}: {what}.{more}")

    def ids(self) -> tuple[Ids, ndarray]:
        if self.column.null_count or pa.types.is_floating(self.column.type):
            self.refuse(self.column.is_null(nan_is_null=True), "is not an id")
        if pa.types.is_nested(self.column.type):
            raise self.table.unclear(f"the {self.role} column holds lists, but each row needs a single id")
        ids, numbers = Ids.encode(self.column)
        if not is_text(ids.values):
            try:
                ids.values.cast(pa.string())
            except pa.ArrowException:
                raise self.table.unclear(f"the {self.role} column holds {self.column.type}. Save it as text") from None
        if is_text(ids.values):
            broken = pc.match_substring_regex(ids.values, r"^$|[\r\n]")
            if broken.true_count:
                self.refuse(np.asarray(broken)[numbers], "runs over several lines. Look for an unclosed quote")
            if (long := pc.greater(pc.utf8_length(ids.values), MAX_ID_LENGTH)).true_count:
                self.refuse(np.asarray(long)[numbers], f"is past the limit of {MAX_ID_LENGTH:,} characters for an id")
        require_count(len(ids), MAX_IDS, f"{self.role}s", self.table.label, "Check data.columns, or use fewer rows.")
        return ids, numbers

    def numbers(self, decimal: str | None) -> ndarray:
        with np.errstate(over="ignore"):
            numbers = self._parsed_numbers(decimal) if self._is_text else self._typed_numbers(pa.float32())
        self.refuse(~np.isfinite(numbers), "is not a finite number")
        self.refuse((numbers > MAX_VALUE) | (numbers < -MAX_VALUE), f"is beyond the limit of ±{MAX_VALUE:g}")
        return numbers

    def times(self, day_first: bool | None) -> ndarray:
        """Unix seconds. Times with no zone are taken as UTC."""
        if pa.types.is_timestamp(self.column.type) or pa.types.is_date(self.column.type):
            seconds = _seconds(self.column.to_pandas(date_as_object=False))
        elif self._is_text:
            seconds = self._parsed_times(day_first)
        else:
            seconds = _epoch_seconds(self._typed_numbers(pa.float64()))
        self.refuse(
            ~np.isfinite(seconds), "is not a time. Use Unix time or 2024-03-14 09:30, or set data.columns.time=false"
        )
        return seconds

    @property
    def _is_text(self) -> bool:
        return is_text(self.column) or pa.types.is_dictionary(self.column.type)

    def _typed_numbers(self, kind: pa.DataType) -> ndarray:
        try:
            return _filled(self.column, kind, safe=False)
        except pa.ArrowException:
            raise self.table.unclear(f"the {self.role} column holds {self.column.type}, not numbers") from None

    def distinct_text(self) -> tuple[pd.Series, ndarray]:
        """Each distinct cell once, with "" for a missing one, and each row's place among them."""
        column = self.column.cast(pa.string()).fill_null("") if self.column.null_count else self.column
        cells, places = distinct_cells(column)
        return cells.cast(pa.string()).to_pandas().str.strip(), places

    def _parsed_numbers(self, decimal: str | None) -> ndarray:
        text, places = self.distinct_text()
        parsed = parse_numbers(text, decimal, self.table.may_group_by_points)
        if parsed.doubtful is not None:
            hint = "could have a decimal or a thousands mark. Set data.decimal=comma or data.decimal=point"
            self.refuse(parsed.doubtful[places], hint)
        return parsed.values.astype(np.float32)[places]

    def _parsed_times(self, day_first: bool | None) -> ndarray:
        with suppress(pa.ArrowInvalid):
            return _epoch_seconds(_filled(self.column, pa.float64(), safe=True))
        text, places = self.distinct_text()
        numbers = parse_numbers(text, "point", False).values
        if np.isfinite(numbers).mean() > 0.5:
            return _epoch_seconds(numbers.copy())[places]
        seconds = _seconds(pd.to_datetime(text.str.removesuffix(" UTC"), format="ISO8601", utc=True, errors="coerce"))
        if np.isfinite(seconds).all():
            return seconds[places]
        text = text.str.replace(r"^(\w+)[-./ ](\w+),?[-./ ](\d+),?", r"\1/\2/\3", regex=True)
        by_day, by_month = (np.fmin(seconds, _read_dates(text, order)) for order in ("%d/%m", "%m/%d"))
        if day_first is not None:
            return (by_day if day_first else by_month)[places]
        hint = "could have the day or the month first. Set data.day_first=true or data.day_first=false"
        return self._only_reading(by_day, by_month, places, hint)[places]

    def _only_reading(self, first: ndarray, second: ndarray, places: ndarray, hint: str) -> ndarray:
        """Of two readings of a column, the one that fits more cells. If both fit, they must agree."""
        if np.isfinite(first).all() and np.isfinite(second).all():
            self.refuse((first != second)[places], hint)
        return max(first, second, key=lambda reading: np.isfinite(reading).sum())


def _filled(column: pa.ChunkedArray, kind: pa.DataType, safe: bool) -> ndarray:
    """Cast a piece at a time, so that there is only one copy. A missing cell is NaN."""
    numbers = np.empty(len(column), kind.to_pandas_dtype())
    for start in range(0, len(column), ROWS_AT_ONCE):
        numbers[start : start + ROWS_AT_ONCE] = column.slice(start, ROWS_AT_ONCE).cast(kind, safe=safe).to_numpy()
    return numbers


def _read_dates(text: pd.Series, order: str) -> ndarray:
    seconds = np.full(len(text), np.nan)
    for date in (f"{order}/%Y", f"{order}/%y", "%d/%b/%Y", "%d/%b/%y", "%b/%d/%Y", "%d/%B/%Y", "%B/%d/%Y"):
        for clock in CLOCKS:
            if (unread := np.isnan(seconds)).any():
                seconds[unread] = _seconds(pd.to_datetime(text[unread], format=date + clock, errors="coerce"))
    return seconds


def _seconds(moments: pd.Series) -> ndarray:
    return np.array((pd.to_datetime(moments, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), np.float64)


def _epoch_seconds(numbers: ndarray) -> ndarray:
    """Seconds, from any finer unit, from a spreadsheet's day numbers, or from dates such as 20240314."""
    low, high = numbers.min(), numbers.max()
    if SPREADSHEET_1970 < low <= high < SPREADSHEET_2100:
        return np.round((numbers - SPREADSHEET_1970) * 86_400, 3)
    if 19_700_101 <= low <= high <= 21_000_101:
        days = _seconds(pd.to_datetime(pd.Series(numbers), format="%Y%m%d", errors="coerce"))
        return days if np.isfinite(days).all() else numbers
    while np.max(numbers, where=np.isfinite(numbers), initial=0) > LATEST_SECOND:
        finer = numbers > LATEST_SECOND
        # A gap of a factor of ten between dates in this era and later ones means that the units are mixed.
        below = np.max(numbers, where=~finer & np.isfinite(numbers), initial=0)
        np.divide(numbers, 1000, out=numbers, where=finer if 1e8 < below < LATEST_SECOND / 10 else True)
    return numbers
