"""Delimited text files. DuckDB parses the rows; the first lines settle the separator and the header."""

import csv
import glob
import io
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import duckdb
import pyarrow as pa
import torch

from penchant.datamodules.reading.header import find_header, looks_numeric
from penchant.datamodules.reading.table import HEAD_ROWS, Table
from penchant.datamodules.settings import DataSettings
from penchant.errors import InputError

SEPARATORS = "\t", "::", ";", ",", "|", " "  # the rarer inside a field, the earlier
RAGGED = "If each line is a user followed by their items, set data.format=adjacency."


@contextmanager
def open_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    """A text file, unpacked if its suffix names a compression."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with io.TextIOWrapper(pa.input_stream(path), codec, errors) as text:
            yield text
    except UnicodeError:
        raise _encoding_error(path, encoding) from None
    except (OSError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as text: {error}.") from None


def _encoding_error(path: Path, encoding: str) -> InputError:
    with open_text(path, encoding, errors="replace") as text:
        line = next((number for number, content in enumerate(text, 1) if "\ufffd" in content), 1)
    return InputError(
        f"{path}, line {line}: this is not {encoding} text. Set data.encoding, for example to cp1252 or utf-16."
    )


class TextTable(Table):
    def __init__(self, path: Path, settings: DataSettings) -> None:
        self.path, self.label, self.encoding = path, str(path), settings.encoding
        self.separator, head = self._first_rows()
        first, has_header = find_header([cells for _, cells in head], settings.header, self.label)
        self.width = len(head[first][1])
        self.names = head[first][1] if has_header else None
        self.skipped_lines = head[first][0] - (not has_header)
        self.head = [cells for _, cells in head[first + has_header :]]

    def _records(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line."""
        with open_text(self.path, self.encoding) as text:
            lines = (line.replace(separator, "\x1f") for line in text) if len(separator) > 1 else text
            quoting: Any = csv.QUOTE_NONE if len(separator) > 1 else csv.QUOTE_MINIMAL
            delimiter = "\x1f" if len(separator) > 1 else separator
            reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=separator != " ")
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield reader.line_num, cells

    def _first_rows(self) -> tuple[str, list[tuple[int, list[str]]]]:
        """The first separator that splits most of the first rows, and those rows."""
        for separator in SEPARATORS:
            head = list(islice(self._records(separator), HEAD_ROWS))
            if not head:
                raise InputError(f"{self.label} is empty.")
            if 2 * sum(len(cells) > 1 for _, cells in head) > len(head):
                return separator, head
        raise InputError(f"{self.label} has one column, but needs at least two. Separate them by commas or tabs.")

    def locate(self, row: int) -> str:
        lines = (line for line, _ in self._records(self.separator) if line > self.skipped_lines)
        return f"{self.label}, line {next(islice(lines, row, None))}"

    def read(self, columns: Mapping[str, int], numeric: tuple[str, ...] = ()) -> pa.Table:
        """Columns that are plainly numbers are parsed by DuckDB's threads, and never held as text."""
        plain = [role for role in numeric if role in columns and all(map(looks_numeric, self.sample(columns[role])))]
        table = self._select(columns, plain)
        return self._select(columns, []) if any(table[role].null_count for role in plain) else table

    def _select(self, columns: Mapping[str, int], numeric: list[str]) -> pa.Table:
        cells = [f"TRY_CAST(c{n} AS DOUBLE)" if role in numeric else f"c{n}" for role, n in columns.items()]
        filled = " OR ".join(f"trim(c{n}) <> ''" for n in range(self.width))
        query = f"""SELECT {", ".join(cells)} FROM read_csv(
            $path, auto_detect = false, header = false, hive_partitioning = false, columns = $columns,
            delim = $separator, quote = $quote, escape = $quote, skip = $skip) WHERE {filled}"""
        layout = {"columns": {f"c{n}": "VARCHAR" for n in range(self.width)}, "separator": self.separator}
        # Tab-separated files often hold stray quotes as plain text.
        quotes = {"\t": ['"', ""], "::": [""]}.get(self.separator, ['"'])
        with self._as_utf8() as path, duckdb.connect(config={"threads": torch.get_num_threads()}) as database:
            for quote in quotes:
                values = {"path": glob.escape(str(path)), "quote": quote, "skip": self.skipped_lines, **layout}
                try:
                    return database.sql(query, params=values).to_arrow_table().rename_columns(list(columns))
                except duckdb.Error as error:
                    failure = str(error)
        raise self._malformed(failure)

    @contextmanager
    def _as_utf8(self) -> Iterator[Path]:
        if self.encoding == "utf-8":
            yield self.path.resolve()
            return
        with tempfile.TemporaryDirectory() as folder, open_text(self.path, self.encoding) as text:
            with (Path(folder) / "table.csv").open("w", encoding="utf-8") as copy:
                shutil.copyfileobj(text, copy)
            yield Path(copy.name)

    def _malformed(self, failure: str) -> InputError:
        for line, cells in self._records(self.separator):
            if line > self.skipped_lines and len(cells) != self.width:
                hint = RAGGED if self.names is None else "Put quotes around a field that holds the separator."
                return InputError(
                    f"{self.label}, line {line}: {len(cells)} columns, but the table has {self.width}. {hint}"
                )
        found = re.search(r"Line: (\d+)", failure)
        where = f"{self.label}, line {found[1]}" if found else self.label
        return InputError(f"{where}: not a valid row. Look for an unclosed quote or mixed line endings.")
