"""Several files as one table, so that all parts share one way of writing dates and numbers."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from penchant.datamodules.reading.header import plain
from penchant.datamodules.reading.table import Table
from penchant.errors import InputError


class Parts(Table):
    """Parts with headers may have their columns in any order. A part with no header follows the first part."""

    def __init__(self, source: str, files: list[Path], open_file: Callable[[Path], Table]) -> None:
        self.label = f"{source} ({len(files):,} files)"
        self.remedy = (
            f"If they are not parts of one table, name one file, or a glob such as {files[0].parent}/part-*.csv."
        )
        try:
            self.parts = list(map(open_file, files))
        except InputError as error:
            raise InputError(f"{error} It is among {self.label}. {self.remedy}") from None
        first = self.parts[0]
        self.width, self.names = first.width, first.names
        self.orders = list(map(self._order, self.parts))
        self.head = next((part.head for part in self.parts if part.head and part.names == first.names), [])
        self.may_group_by_points = any(part.may_group_by_points for part in self.parts)
        self.expected_rows = sum(part.expected_rows for part in self.parts)
        self.starts: list[int] = []

    def _order(self, part: Table) -> list[int]:
        """Where a part has each of the first part's columns."""
        ours, theirs = (list(map(plain, table.names or [])) for table in (self, part))
        if part.width == self.width and theirs in ([], ours):
            return list(range(self.width))
        if ours and sorted(ours) == sorted(theirs):
            return list(map(theirs.index, ours))
        shown = (f"{table.label} has {table.names or f'{table.width} columns'}" for table in (self.parts[0], part))
        raise InputError(f"{', but '.join(shown)}. {self.remedy}")

    def read(self, columns: Mapping[str, int]) -> pa.Table:
        tables = [
            part.read({role: order[n] for role, n in columns.items()})
            for part, order in zip(self.parts, self.orders, strict=True)
        ]
        self.starts = [0, *accumulate(map(len, tables))]
        self.dropped = sum((Counter(part.dropped) for part in self.parts), Counter())
        filled = [table for table in tables if len(table)] or tables[:1]
        return pa.table({role: joined([table[role] for table in filled]) for role in columns})

    def locate(self, row: int) -> str:
        part = bisect_right(self.starts, row) - 1
        return self.parts[part].locate(row - self.starts[part])


def joined(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """The columns end to end, as text if their types differ."""
    if len({column.type for column in columns}) > 1:
        columns = list(map(_as_text, columns))
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole floats are written as integers, so that an id is the same in every part."""
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    return column.cast(pa.string())
