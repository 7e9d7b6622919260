"""Text files that are not tables, a few million characters at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from penchant.datamodules.data.limits import MAX_ID_LENGTH
from penchant.datamodules.reading.streams import open_text
from penchant.errors import InputError

CHUNK_CHARACTERS = 2**24


def line_chunks(path: Path, encoding: str) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """Lines that are not blank, and their numbers."""
    first = 1
    with open_text(path, encoding) as text:
        while chunk := text.read(CHUNK_CHARACTERS) + text.readline():
            lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([chunk.removesuffix("\n")]), "\n").flatten())
            for n in np.flatnonzero(pc.greater(pc.utf8_length(lines), MAX_ID_LENGTH)):
                if max(map(len, lines[n].as_py().replace("|", " ").split()), default=0) > MAX_ID_LENGTH:
                    raise InputError(
                        f"{path}, line {first + n}: an id is past the limit of {MAX_ID_LENGTH:,} characters."
                    )
            filled = pc.not_equal(lines, "")
            yield lines.filter(filled), first + np.flatnonzero(filled)
            first += len(lines)
