"""One sheet of a workbook. Its cells become text, since a column may mix numbers, dates and text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading.header import find_header
from penchant.datamodules.reading.table import HEAD_ROWS, Table
from penchant.errors import InputError, suggest

SHEET_SUFFIXES = ".xlsx", ".xlsm", ".xls", ".ods"
EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits of a number


class SheetTable(Table):
    def __init__(self, path: Path, name: str | None, settings: DataSettings) -> None:
        sheet = _chosen_sheet(path, name)
        self.label = f"{path}, sheet {sheet.name}"
        numbered = enumerate(sheet.to_python(), sheet.start[0] + 1)
        filled = [(number, cells) for number, cells in numbered if any(map(_as_text, cells))]
        head = [list(map(_as_text, cells)) for _, cells in filled[:HEAD_ROWS]]
        if not head:
            raise InputError(f"{self.label} is empty.")
        first, has_header = find_header(head, settings.header, self.label)
        self.width, self.names = len(head[first]), head[first] if has_header else None
        self.head, self.rows = head[first + has_header :], filled[first + has_header :]
        self.dropped = {"above the header": first}

    def read(self, columns: Mapping[str, int]) -> pa.Table:
        return pa.table(
            {role: pa.array([_as_text(cells[n]) for _, cells in self.rows], pa.string()) for role, n in columns.items()}
        )

    def locate(self, row: int) -> str:
        return f"{self.label}, row {self.rows[row][0]}"


def _chosen_sheet(path: Path, name: str | None) -> Any:
    try:
        with CalamineWorkbook.from_path(path) as book:
            if name is not None and name not in book.sheet_names:
                raise InputError(f"{path} has no sheet named {name}. {suggest(name, book.sheet_names)}")
            sheets = [
                sheet
                for each in ([name] if name else book.sheet_names)
                if (sheet := book.get_sheet_by_name(each, load_merged_cells=False)).start
            ]
    except (CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}.") from None
    tables = [sheet for sheet in sheets if sheet.width > 1]
    if len(tables) > 1:
        options = " or ".join(f"{path}#{sheet.name}" for sheet in tables)
        raise InputError(f"{path} has several sheets. Name one in the path, as {options}.")
    if not tables:
        raise InputError(f"{path} has no sheet with at least two columns.")
    return tables[0]


def _as_text(cell: Any) -> str:
    """A number too long to be exact keeps its exponent, by which a rounded id is known."""
    if isinstance(cell, float) and abs(cell) >= EXACT_BELOW:
        return f"{cell:.15E}"
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
