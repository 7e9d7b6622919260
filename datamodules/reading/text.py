"""Delimited text files. Arrow parses the rows; the first lines settle the separator and the header."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading.header import find_header, is_plain_header
from penchant.datamodules.reading.quotes import CountedLines, refuse_open_quote
from penchant.datamodules.reading.streams import UNREADABLE, open_bytes, open_text
from penchant.datamodules.reading.table import HEAD_ROWS, NoRows, OneColumn, Table, for_each_column, thread_count
from penchant.errors import InputError, counted

SEPARATORS = "\t", "::", ";", ",", "|", " "  # those that are rare inside a field come first
PADDING = " +"  # columns lined up with spaces
STAND_IN = "\x1f"  # for a longer separator, since CSV parsers take one character
RAGGED = "If each line is a user followed by their items, set data.format=adjacency."
TOO_FEW = "Add the missing fields, or remove the line."
TOO_MANY = "Put quotes around a field that holds the separator."
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
BLOCK_BYTES = 2**23
# What exports add among their rows: a comment, a total, or a count such as "(36 rows)".
NOTE = re.compile(
    r"""#(\s|$)|\(?[\d,]+ rows?\b[^,;|]*$|(.*[,;|\t])?"?(grand |sub)?totals?:?"?([,;|\t]|$)""", re.IGNORECASE
)


class TextTable(Table):
    def __init__(self, path: Path, settings: DataSettings) -> None:
        self.path, self.label, self.encoding = path, str(path), settings.encoding
        self.separator, head = self._first_rows()
        first, has_header = find_header([cells for _, cells in head], settings.header, self.label)
        self.width = len(head[first][1])
        self.names = head[first][1] if has_header else None
        self.skipped_lines = head[first][0] - (not has_header)
        self.head = [cells for _, cells in head[first + has_header :] if not self._is_note(cells)]
        self.kept: np.ndarray | None = None  # after `read`: the rows that it gave, if it left any out
        self.may_group_by_points = self.separator in "\t;"
        self.dropped = {"above the header": first}
        with open_text(path, self.encoding) as text:
            opening = text.read(2**16)
        # Half of the estimate from the first lines: later ones may be longer, and a file that fits must not be refused.
        self.expected_rows = path.stat().st_size * opening.count("\n") / len(opening.encode(self.encoding)) / 2

    def _records(self, separator: str) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line."""
        with open_text(self.path, self.encoding) as text:
            is_long = len(separator) > 1
            lines = (_with_stand_in(line, separator) for line in text) if is_long else text
            quoting: Any = csv.QUOTE_NONE if is_long else csv.QUOTE_MINIMAL
            delimiter = STAND_IN if is_long else separator
            reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=separator != " ")
            try:
                for cells in reader:
                    if any(cells := [cell.strip() for cell in cells]):
                        yield reader.line_num, cells
            except csv.Error:  # an endless field: `read` finds the quote that opens it
                if reader.line_num == 1:
                    raise

    def _is_note(self, cells: list[str]) -> bool:
        return len(cells) != self.width and NOTE.match(",".join(cells)) is not None

    def _first_rows(self) -> tuple[str, list[tuple[int, list[str]]]]:
        """The separator, and the first rows with their lines.

        A separator must split most of those rows. One that gives a header of known names is preferred.
        """
        fitting: list[tuple[str, list[tuple[int, list[str]]]]] = []
        for separator in SEPARATORS:
            head = list(islice(self._records(separator), HEAD_ROWS))
            if not head:
                raise NoRows(f"{self.label} is empty.")
            if separator == " " and any("" in cells for _, cells in head):
                separator, head = PADDING, list(islice(self._records(PADDING), HEAD_ROWS))
            rows = [cells for _, cells in head if not cells[0].startswith("#")] or [cells for _, cells in head]
            has_header = separator[0] != " " and is_plain_header(rows[0])
            if has_header or 2 * sum(len(cells) > 1 for cells in rows) > len(rows):
                if any(map(is_plain_header, rows[: 1 if fitting else 10])):
                    return separator, head
                fitting.append((separator, head))
        if fitting:
            return fitting[0]
        raise OneColumn(f"{self.label} has one column, but needs at least two. Separate them by commas or tabs.")

    def _data_rows(self) -> Iterator[tuple[int, list[str]]]:
        rows = self._records(self.separator)
        return ((line, cells) for line, cells in rows if line > self.skipped_lines and not self._is_note(cells))

    def locate(self, row: int) -> str:
        row = row if self.kept is None else int(np.flatnonzero(self.kept)[row])
        line, _ = next(islice(self._data_rows(), row, None), ("unknown", None))
        return f"{self.label}, line {line}"

    def read(self, columns: Mapping[str, int]) -> pa.Table:
        if not self.head:
            return pa.table(dict.fromkeys(columns, pa.array([], pa.string())))
        # Tab-separated files often hold stray quotes as plain text, so there a quote first counts as text.
        for quoted in [False, True] if self.separator == "\t" else [len(self.separator) == 1]:
            try:
                table = self._parse(columns, quoted)
            except (pa.ArrowInvalid, UnicodeError, *UNREADABLE):
                continue
            table = pa.table(for_each_column(_tidy, table.columns, len(table)), names=table.column_names)
            unwanted = {"empty in the columns used": dict.fromkeys(columns, "")}
            if self.names:  # as where files were joined end to end
                unwanted["the header again"] = {role: self.names[position] for role, position in columns.items()}
            masks = {reason: _rows_with(table, cells) for reason, cells in unwanted.items()}
            found = {reason: mask for reason, mask in masks.items() if mask is not None and mask.any()}
            self.dropped = {**self.dropped, **{reason: int(mask.sum()) for reason, mask in found.items()}}
            self.kept = ~np.any(list(found.values()), 0) if found else None
            return table if self.kept is None else table.filter(self.kept)
        raise self._malformed()

    def _parse(self, columns: Mapping[str, int], quoted: bool) -> pa.Table:
        """Columns are dictionary-encoded to save memory, except for times, which seldom repeat."""
        role_at = {position: role for role, position in columns.items()}
        encoding, delimiter = self.encoding, self.separator
        if len(delimiter) > 1:
            with open_text(self.path, encoding) as text:
                source = pa.BufferReader(_with_stand_in(text.read(), delimiter).encode())
            encoding, delimiter = "utf-8", STAND_IN
        else:
            source = CountedLines(open_bytes(self.path))
        names = [role_at.get(position, f"unused {position}") for position in range(self.width)]
        notes = []

        def skip_if_no_row(row: Any) -> str:
            """For a line with the wrong number of fields."""
            if not row.text.strip(" \t,;|"):
                return "skip"
            notes.append(row.text)
            return "skip" if NOTE.match(row.text) and "\n" not in row.text else "error"

        table = pyarrow.csv.read_csv(
            source,
            pyarrow.csv.ReadOptions(
                use_threads=thread_count() > 1,
                block_size=BLOCK_BYTES,
                skip_rows=self.skipped_lines,
                column_names=names,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quoted and '"',
                newlines_in_values=quoted,
                invalid_row_handler=skip_if_no_row,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(columns),
                column_types={role: pa.string() if role == "time" else CODED_TEXT for role in columns},
            ),
        )
        # If there are as many rows as lines, no field ran over a line's end.
        if quoted and source.has_quotes and source.lines != self.skipped_lines + len(notes) + len(table):
            refuse_open_quote(self.path, self.encoding, delimiter, self.skipped_lines)
        self.dropped = {**self.dropped, "a comment or a total": len(notes)}
        return table

    def _malformed(self) -> InputError:
        if self.separator in (",", ";", "|", " "):
            refuse_open_quote(self.path, self.encoding, self.separator, self.skipped_lines)
        for line, cells in self._data_rows():
            if len(cells) != self.width:
                found = counted(len(cells), "column")
                hint = RAGGED if self.names is None else TOO_FEW if len(cells) < self.width else TOO_MANY
                return InputError(f"{self.label}, line {line}: {found}, but the table has {self.width}. {hint}")
        return InputError(f"{self.label} is not a valid table. Look for an unclosed quote, or a space before a quote.")


def _with_stand_in(text: str, separator: str) -> str:
    if separator == PADDING:
        return re.sub(PADDING, STAND_IN, re.sub(r"(?m)^ +| +$", "", text))
    return text.replace(separator, STAND_IN)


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


def _rows_with(table: pa.Table, cells: Mapping[str, str]) -> np.ndarray | None:
    """A mask of the rows that have all the given cells, or None if there plainly are none."""
    for role, cell in cells.items():
        column = table[role]
        if pa.types.is_dictionary(column.type) and all(
            part.dictionary.index(cell).as_py() < 0 for part in column.chunks
        ):
            return None
    return np.all([pc.equal(table[role], cell).to_numpy() for role, cell in cells.items()], 0)
