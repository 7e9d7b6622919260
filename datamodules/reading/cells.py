"""A column of a table as ids, numbers or times. A cell that cannot be read is refused with its line."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from penchant.datamodules.data.ids import ROUNDED_REMEDY, Ids, distinct_cells, is_text
from penchant.datamodules.data.limits import MAX_ID_LENGTH, MAX_IDS, require_count, require_room_for_rows
from penchant.datamodules.reading.numbers import BLANKS, Parsed, is_blank, parse_numbers
from penchant.datamodules.reading.table import NoRows, Table
from penchant.datamodules.reading.times import epoch_seconds, parse_times, seconds_of
from penchant.errors import InputError

MAX_VALUE = 1e12  # sums of squares must stay within float32
ROWS_AT_ONCE = 2**20
DECIMAL_DOUBT = "could have a decimal or a thousands mark. Set data.decimal=comma or data.decimal=point"
DAY_DOUBT = "could have the day or the month first. Set data.day_first=true or data.day_first=false"
NO_TIME = "Use Unix time or 2024-03-14 09:30, or set data.columns.time=false"


@dataclass(frozen=True)
class Cells:
    table: Table
    role: str
    column: pa.ChunkedArray
    rows: ndarray | None = None  # the table's row for each cell, if that is not just the cell's number

    def only(self, kept: ndarray) -> Cells:
        """The cells that a mask marks."""
        rows = np.flatnonzero(kept) if self.rows is None else self.rows[kept]
        return replace(self, column=self.column.filter(kept), rows=rows)

    def locate(self, cell: int) -> str:
        return self.table.locate(cell if self.rows is None else int(self.rows[cell]))

    def refuse(self, bad: Any, problem: str, remedy_if_missing: str = "") -> None:
        """Raise if the mask marks any cell. An empty cell is called missing, whatever the `problem`."""
        if (bad := np.asarray(bad)).any():
            first = int(bad.argmax())
            cell = self.column[first].as_py()
            what = (
                f"is missing. {remedy_if_missing}".rstrip(". ")
                if cell is None or not str(cell).strip()
                else f"{str(cell)[:60]!r} {problem}"
            )
            more = f" {bad.sum():,} of {len(bad):,} rows are like this." if bad.sum() > 1 else ""
            raise InputError(f"{self.locate(first)}: the {self.role} {what}.{more}")

    def ids(self) -> tuple[Ids, ndarray]:
        """The distinct ids, and each cell's number among them. A blank cell is refused."""
        ids, numbers = self.ids_or_blanks()
        self.refuse(numbers < 0, "is not an id")
        return ids, numbers

    def ids_or_blanks(self) -> tuple[Ids, ndarray]:
        """The distinct ids, and each cell's number among them, or −1 for a blank."""
        if pa.types.is_nested(self.column.type):
            raise self.table.unclear(f"the {self.role} column holds lists, but each row needs a single id")
        may_be_null = self.column.null_count or pa.types.is_floating(self.column.type)
        if may_be_null and (null := np.asarray(self.column.is_null(nan_is_null=True))).any():
            ids, numbers = Ids(pa.array([], pa.string())), np.full(len(null), -1, np.int32)
            if not null.all():
                ids, numbers[~null] = self.only(~null).ids_or_blanks()
            return ids, numbers
        ids, numbers = Ids.encode(self.column)
        require_count(len(ids), MAX_IDS, f"{self.role}s", self.table.label, "Check data.columns, or use fewer rows.")
        if (rounded := ids.rounded()).any():
            self.refuse(rounded[numbers], ROUNDED_REMEDY)
        if not is_text(ids.values):
            try:
                ids.values.cast(pa.string())
            except pa.ArrowException:
                raise self.table.unclear(f"the {self.role} column holds {self.column.type}. Save it as text") from None
            return ids, numbers
        if (broken := pc.match_substring_regex(ids.values, r"[\r\n]")).true_count:
            self.refuse(np.asarray(broken)[numbers], "runs over several lines. Look for an unclosed quote")
        if (long := pc.greater(pc.utf8_length(ids.values), MAX_ID_LENGTH)).true_count:
            self.refuse(np.asarray(long)[numbers], f"is past the limit of {MAX_ID_LENGTH:,} characters for an id")
        if (blank := _blank_ids(ids.values)).any():
            ids, renumbered = ids.only(~blank)
            numbers = renumbered[numbers]
        return ids, numbers

    def numbers(self, decimal: str | None, missing: Sequence[float | str] = ()) -> Parsed[str]:
        """The cells as float32, with NaN for a blank or for a word in `missing`, and the decimal mark."""
        with np.errstate(over="ignore"):
            parsed = (
                self._parsed_numbers(decimal, missing) if self._is_text else Parsed(self._typed(pa.float32()), None)
            )
        self.refuse(np.isinf(parsed.values), "is not a finite number")
        self.refuse(
            (parsed.values > MAX_VALUE) | (parsed.values < -MAX_VALUE), f"is beyond the limit of ±{MAX_VALUE:g}"
        )
        return parsed

    def times(self, day_first: bool | None) -> Parsed[bool]:
        """The cells as Unix seconds, with NaN for a blank, and whether the day came first."""
        if pa.types.is_timestamp(self.column.type) or pa.types.is_date(self.column.type):
            return Parsed(seconds_of(self.column.to_pandas(date_as_object=False)), None)
        numbers = None if self._is_text else self._typed(pa.float64())
        if numbers is None:
            with suppress(pa.ArrowInvalid):
                numbers = _filled(self.column, pa.float64(), safe=True)
        if numbers is not None:
            self.refuse(np.isinf(numbers), f"is not a time. {NO_TIME}")
            return Parsed(epoch_seconds(numbers), None)
        text, places = self.distinct_text()
        blank = is_blank(text)
        parsed = parse_times(text.mask(blank, ""), day_first)
        if (bad := ~np.isfinite(parsed.values) & ~blank).any():
            self.refuse(bad[places], f"is not a time. {NO_TIME}")
        if parsed.doubtful is not None:
            self.refuse(parsed.doubtful[places], DAY_DOUBT)
        return Parsed(parsed.values[places], parsed.convention)

    def distinct_text(self) -> tuple[pd.Series, ndarray]:
        """Each distinct cell once, with "" for a missing one, and each row's place among them."""
        column = self.column.cast(pa.string()).fill_null("") if self.column.null_count else self.column
        cells, places = distinct_cells(column)
        return cells.cast(pa.string()).to_pandas().str.strip(), places

    @property
    def _is_text(self) -> bool:
        return is_text(self.column) or pa.types.is_dictionary(self.column.type)

    def _typed(self, kind: pa.DataType) -> ndarray:
        try:
            return _filled(self.column, kind, safe=False)
        except pa.ArrowException:
            raise self.table.unclear(f"the {self.role} column holds {self.column.type}, not numbers") from None

    def _parsed_numbers(self, decimal: str | None, missing: Sequence[float | str]) -> Parsed[str]:
        text, places = self.distinct_text()
        words = [word.lower() for word in missing if isinstance(word, str)]
        blank = is_blank(text) | text.str.lower().isin(words).to_numpy()
        parsed = parse_numbers(text.mask(blank, ""), decimal, self.table.may_group_by_points)
        if (bad := np.isnan(parsed.values) & ~blank).any():
            self.refuse(
                bad[places], 'is not a finite number. Correct it or, if it means "not rated", list it in data.missing'
            )
        if parsed.doubtful is not None:
            self.refuse(parsed.doubtful[places], DECIMAL_DOUBT)
        return Parsed(parsed.values.astype(np.float32)[places], parsed.convention)


def cells_of(table: Table, roles: dict[str, int]) -> dict[str, Cells]:
    """Read the column at each role's position."""
    require_room_for_rows(table.expected_rows, table.label)
    columns = table.read(roles)
    if not len(columns):
        raise NoRows(f"{table.label} has no rows.")
    return {role: Cells(table, role, columns[role]) for role in roles}


def _blank_ids(ids: pa.Array) -> ndarray:
    """A mask. A word such as NULL can be somebody's name, so it is a blank only where every other id is a number."""
    blank = np.asarray(pc.is_in(ids, pa.array(["", "\\N"])))
    words = ~np.asarray(pc.ascii_is_decimal(ids)) & ~blank
    if words.sum() == 1 and len(ids) > 2 and ids[int(words.argmax())].as_py().lower() in BLANKS:
        return blank | words
    return blank


def _filled(column: pa.ChunkedArray, kind: pa.DataType, safe: bool) -> ndarray:
    """Cast a piece at a time, so that there is only one copy. A missing cell is NaN."""
    numbers = np.empty(len(column), kind.to_pandas_dtype())
    for start in range(0, len(column), ROWS_AT_ONCE):
        numbers[start : start + ROWS_AT_ONCE] = column.slice(start, ROWS_AT_ONCE).cast(kind, safe=safe).to_numpy()
    return numbers
