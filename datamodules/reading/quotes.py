"""Finds a quote that is never closed. Arrow would take all the rows after it for one field, and say nothing."""

import csv
import io
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from penchant.datamodules.reading.streams import open_text
from penchant.errors import InputError


class CountedLines(io.RawIOBase):
    """A binary stream that counts the lines that are read from it, and notes whether they hold a quote."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.has_quotes = stream, False
        self._breaks, self._ends_with_break = 0, True

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if block := self.stream.read(size):
            self._breaks += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            self._ends_with_break = block.endswith(b"\n")
            self.has_quotes = self.has_quotes or b'"' in block
        return block

    @property
    def lines(self) -> int:
        return self._breaks + (not self._ends_with_break)


def refuse_open_quote(path: Path, encoding: str, separator: str, skipped_lines: int) -> None:
    """Raise unless every field that runs over several lines ends with a closing quote."""
    if _has_regular_quotes(path, encoding, separator):
        return
    with open_text(path, encoding) as text:
        lines = enumerate(text, 1)
        for number, line in lines:
            if number > skipped_lines and line.count('"') % 2:
                record = csv.reader(chain([line], (each for _, each in lines)), delimiter=separator, strict=True)
                try:
                    next(record)
                except csv.Error as error:
                    if record.line_num > 1 or "end of data" in str(error):
                        raise InputError(
                            f"{path}, line {number}: an unclosed quote takes in the lines after it. "
                            "Close the quote, or remove it."
                        ) from None


def _has_regular_quotes(path: Path, encoding: str, separator: str) -> bool:
    """A quick test: whether quotes take turns to open a field and to close it. A doubled quote does both."""
    is_edge, seen = np.zeros(256, bool), 0
    is_edge[list(f'{separator}\n"'.encode())] = True
    with open_text(path, encoding) as text:
        while lines := text.read(2**22) + text.readline():
            codes = np.frombuffer(f"\n{lines}\n".encode(), np.uint8)
            quotes = np.flatnonzero(codes == ord('"'))
            opening, closing = quotes[seen % 2 :: 2], quotes[1 - seen % 2 :: 2]
            if not (is_edge[codes[opening - 1]].all() and is_edge[codes[closing + 1]].all()):
                return False
            seen += len(quotes)
    return seen % 2 == 0
