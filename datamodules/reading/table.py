"""`Table`, the interface that text files, Parquet, JSON, workbooks and DataFrames share."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from types import MappingProxyType
from typing import Any

import pyarrow as pa

from penchant.datamodules.reading.header import named_for, plain
from penchant.errors import InputError

HEAD_ROWS, MANY_ROWS = 100, 100_000


class NoRows(InputError):
    """A source is empty, or has only a header."""


class OneColumn(InputError):
    """A text file has no separator."""


def thread_count() -> int:
    """Torch's thread count if torch is loaded, so that the `threads` setting limits reading too."""
    return sys.modules["torch"].get_num_threads() if "torch" in sys.modules else pa.cpu_count()


def for_each_column(work: Callable, columns: Sequence, rows: int) -> list[Any]:
    """Apply `work` to each column. Long columns run in threads, since Arrow releases the GIL."""
    if rows <= MANY_ROWS:
        return list(map(work, columns))
    with ThreadPoolExecutor(thread_count()) as threads:
        return list(threads.map(work, columns))


class Table(ABC):
    label: str
    width: int
    names: list[str] | None
    head: list[list[str]]  # the first rows below the header, as text
    expected_rows: float = 0  # before reading, where the file's size or metadata tells
    dropped: Mapping[str, int] = MappingProxyType({})  # why rows were left out → how many
    may_group_by_points = False  # whether 1.234 may be a thousand, as where spreadsheets use a decimal comma

    @abstractmethod
    def read(self, columns: Mapping[str, int]) -> pa.Table:
        """The columns at the given positions, named by role."""

    @abstractmethod
    def locate(self, row: int) -> str:
        """The file and line of a row, for messages."""

    def sample(self, position: int) -> list[str]:
        """A column's cells in the first rows, apart from empty ones."""
        return [cells[position] for cells in self.head if position < len(cells) and cells[position]]

    def examples(self, position: int) -> list[str]:
        """The first three distinct cells of a column."""
        return [cell[:40] for cell in dict.fromkeys(self.sample(position))][:3]

    def name(self, position: int) -> str:
        return (self.names and self.names[position]) or f"column {position}"

    def position(self, column: int | str, setting: str) -> int:
        """The column that a setting names."""
        names = self.names or []
        if isinstance(column, int) and column < self.width:
            return column
        if column in names:
            return names.index(str(column))
        if numbered := [n for n in range(self.width) if self.name(n) == column]:  # as messages call it: "column 2"
            return numbered[0]
        alike = [n for n, name in enumerate(names) if plain(name) == plain(str(column))]
        if len(alike) != 1:
            raise self.unclear(f"{setting}={column} names no column")
        return alike[0]

    def position_by_name(self, role: str, setting: str, taken: Mapping[str, int]) -> int | None:
        found = [n for n in named_for(role, self.names or []) if n not in taken.values()]
        if len(found) > 1:
            options = " or ".join(f"{setting}={n}" for n in found)
            raise self.unclear(f"several columns could be the {role}. Set {options}")
        return found[0] if found else None

    def unclear(self, problem: str) -> InputError:
        """An error that states the problem and lists the columns, with example cells."""
        titles = [f"{name}, such as " for name in self.names] if self.names else [""] * self.width
        lines = [f"  {n}: {title}{', '.join(self.examples(n))}" for n, title in enumerate(titles[:20])]
        return InputError("\n".join([f"{self.label}: {problem}. The columns are:", *lines]))


class ArrowTable(Table):
    """A table with types, already in memory."""

    def __init__(self, table: pa.Table, label: str, has_header: bool = True) -> None:
        self.table, self.label, self.width = table, label, table.num_columns
        self.names = table.column_names if has_header else None
        self.expected_rows = self.expected_rows or len(table)

    @cached_property
    def head(self) -> list[list[str]]:  # type: ignore[override]
        return [list(row) for row in zip(*map(self._first_cells, range(self.width)), strict=True)]

    def sample(self, position: int) -> list[str]:
        return list(filter(None, self._first_cells(position)))

    def _first_cells(self, position: int) -> list[str]:
        return ["" if cell is None else str(cell) for cell in self.table.column(position)[:HEAD_ROWS].to_pylist()]

    def read(self, columns: Mapping[str, int]) -> pa.Table:
        return pa.table({role: self.table.column(position) for role, position in columns.items()})

    def locate(self, row: int) -> str:
        return f"{self.label}, row {row} (counting from 0)"
