"""Delimited text files. Arrow parses the rows; the first lines settle the separator and the header."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading.header import find_header, is_plain_header
from penchant.datamodules.reading.table import HEAD_ROWS, NoRows, OneColumn, Table, for_each_column, thread_count
from penchant.errors import InputError, counted

SEPARATORS = "\t", "::", ";", ",", "|", " "  # the rarer inside a field, the earlier
PADDING = " +"  # columns lined up with spaces
STAND_IN = "\x1f"  # for a longer separator, since CSV parsers take one character
RAGGED = "If each line is a user followed by their items, set data.format=adjacency."
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
BLOCK_BYTES = 2**23


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """A text file, unpacked if its suffix names a compression."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with io.TextIOWrapper(pa.input_stream(path), codec) as text:
            yield text
    except UnicodeError:
        raise _encoding_error(path, encoding) from None
    except (OSError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as text: {error}.") from None


def _encoding_error(path: Path, encoding: str) -> InputError:
    with io.TextIOWrapper(pa.input_stream(path), "utf-8", "replace") as text:
        line = next((number for number, content in enumerate(text, 1) if "\ufffd" in content), 1)
    return InputError(f"{path}, line {line}: this is not {encoding} text. Set data.encoding, such as cp1252 or utf-16.")


class TextTable(Table):
    def __init__(self, path: Path, settings: DataSettings) -> None:
        self.path, self.label, self.encoding = path, str(path), settings.encoding
        self.separator, head = self._first_rows()
        first, has_header = find_header([cells for _, cells in head], settings.header, self.label)
        self.width = len(head[first][1])
        self.names = head[first][1] if has_header else None
        self.skipped_lines = head[first][0] - (not has_header)
        self.head = [cells for _, cells in head[first + has_header :]]
        self.may_group_by_points = self.separator in "\t;"
        self.dropped = {"above the header": first}
        with open_text(path, self.encoding) as text:
            opening = text.read(2**16)
        # Half, since later rows may be longer, and a file that fits must never be refused.
        self.expected_rows = path.stat().st_size * opening.count("\n") / len(opening.encode(self.encoding)) / 2

    def _records(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line."""
        with open_text(self.path, self.encoding) as text:
            is_long = len(separator) > 1
            lines = (_with_stand_in(line, separator) for line in text) if is_long else text
            quoting: Any = csv.QUOTE_NONE if is_long else csv.QUOTE_MINIMAL
            delimiter = STAND_IN if is_long else separator
            reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=separator != " ")
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield reader.line_num, cells

    def _first_rows(self) -> tuple[str, list[tuple[int, list[str]]]]:
        """Of the separators that split most of the first rows, the first to show a header, or else the first."""
        fitting: list[tuple[str, list[tuple[int, list[str]]]]] = []
        for separator in SEPARATORS:
            head = list(islice(self._records(separator), HEAD_ROWS))
            if not head:
                raise NoRows(f"{self.label} is empty.")
            if separator == " " and any("" in cells for _, cells in head):
                separator, head = PADDING, list(islice(self._records(PADDING), HEAD_ROWS))
            if 2 * sum(len(cells) > 1 for _, cells in head) > len(head):
                if any(is_plain_header(cells) for _, cells in head[: 1 if fitting else 10]):
                    return separator, head
                fitting.append((separator, head))
        if fitting:
            return fitting[0]
        raise OneColumn(f"{self.label} has one column, but needs at least two. Separate them by commas or tabs.")

    def locate(self, row: int) -> str:
        lines = (
            line for line, cells in self._records(self.separator) if line > self.skipped_lines and cells != self.names
        )
        return f"{self.label}, line {next(islice(lines, row, None), 'unknown')}"

    def read(self, columns: Mapping[str, int]) -> pa.Table:
        if not self.head:
            return pa.table(dict.fromkeys(columns, pa.array([], pa.string())))
        # Tab-separated files often hold stray quotes as plain text, so there a quote first counts as text.
        for quoted in [False, True] if self.separator == "\t" else [len(self.separator) == 1]:
            try:
                table = self._parse(columns, quoted)
            except pa.ArrowInvalid, UnicodeError, OSError:
                continue
            table = pa.table(for_each_column(_tidy, table.columns, len(table)), names=table.column_names)
            unwanted = {"empty in the columns used": dict.fromkeys(columns, "")}
            if self.names:  # as where files were joined end to end
                unwanted["the header again"] = {role: self.names[position] for role, position in columns.items()}
            for reason, cells in unwanted.items():
                before, table = len(table), _without_rows(table, cells)
                self.dropped = {**self.dropped, reason: before - len(table)}
            return table
        raise self._malformed()

    def _parse(self, columns: Mapping[str, int], quoted: bool) -> pa.Table:
        """Each distinct cell is held once, except for times, which seldom repeat."""
        role_at = {position: role for role, position in columns.items()}
        source: Any = self.path
        encoding, delimiter = self.encoding, self.separator
        if len(delimiter) > 1:
            with open_text(self.path, encoding) as text:
                source = pa.py_buffer(_with_stand_in(text.read(), delimiter).encode())
            encoding, delimiter = "utf-8", STAND_IN
        names = [role_at.get(position, str(position)) for position in range(self.width)]
        threaded = thread_count() > 1
        return pyarrow.csv.read_csv(
            pa.input_stream(source),
            pyarrow.csv.ReadOptions(
                use_threads=threaded,
                block_size=BLOCK_BYTES,
                skip_rows=self.skipped_lines,
                column_names=names,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quoted and '"',
                newlines_in_values=quoted,
                invalid_row_handler=_skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(columns),
                column_types={role: pa.string() if role == "time" else CODED_TEXT for role in columns},
            ),
        )

    def _malformed(self) -> InputError:
        hint = RAGGED if self.names is None else "Put quotes around a field that holds the separator."
        for line, cells in self._records(self.separator):
            if line > self.skipped_lines and len(cells) != self.width:
                found = counted(len(cells), "column")
                return InputError(f"{self.label}, line {line}: {found}, but the table has {self.width}. {hint}")
        return InputError(f"{self.label} is not a valid table. Look for an unclosed quote, or a space before a quote.")


def _with_stand_in(text: str, separator: str) -> str:
    if separator == PADDING:
        return re.sub(PADDING, STAND_IN, re.sub(r"(?m)^ +| +$", "", text))
    return text.replace(separator, STAND_IN)


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip(" \t,;|") else "skip"


def _tidy(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells without the spaces or quotes around them."""
    if not pa.types.is_dictionary(column.type):
        return pc.utf8_trim(column, ' "')
    coded = column.combine_chunks()
    cells = pc.utf8_trim_whitespace(coded.dictionary)
    quoted = pc.match_substring_regex(cells, r'^"([^"]|"")*"$')
    if quoted.true_count:
        cells = pc.if_else(quoted, pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"'), cells)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(coded.indices, cells, safe=False)])


def _without_rows(table: pa.Table, cells: Mapping[str, str]) -> pa.Table:
    """Without those that have all the given cells."""
    for role, cell in cells.items():
        column = table[role]
        if pa.types.is_dictionary(column.type) and all(
            part.dictionary.index(cell).as_py() < 0 for part in column.chunks
        ):
            return table
    return table.filter(~np.all([pc.equal(table[role], cell).to_numpy() for role, cell in cells.items()], 0))
