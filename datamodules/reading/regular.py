"""A quick route for a large text file whose every line is a plain row. Arrow reads any other.

Arrow hashes a column's cells afresh for each block, and then again to join the blocks. Here a thread hashes each once.
"""

from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from io import BufferedReader
from itertools import accumulate
from pathlib import Path
from threading import Event, Lock
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from penchant.datamodules.reading.streams import open_bytes
from penchant.datamodules.reading.table import thread_count
from penchant.kernels import in_parallel
from penchant.kernels.cpu.fields import WORD, Vocabulary, field_bounds

BLOCK_BYTES = 2**20


def read_regular(
    path: Path, skipped_lines: int, width: int, columns: Mapping[str, int], separator: str, quoted: bool
) -> pa.Table | None:
    """The columns of a UTF-8 file by role, dictionary-encoded except for times, or None if a line is not plain."""
    is_wanted, roles = np.isin(np.arange(width), list(columns.values())), sorted(columns, key=columns.__getitem__)
    vocabularies = [{role: Vocabulary() for role in roles if role != "time"} for _ in range(thread_count())]
    pieces: dict[int, tuple[int, dict[str, Any]]] = {}  # block → the thread that read it, and its columns
    turn, gave_up = Lock(), Event()

    def read(thread: int) -> None:
        while not gave_up.is_set():
            with turn:
                number, block = next(blocks, (0, None))
            if block is None:
                return
            if (bounds := field_bounds(block, separator, quoted, is_wanted)) is None:
                return gave_up.set()
            coders = {role: vocabulary.numbers for role, vocabulary in vocabularies[thread].items()} | {"time": _cells}
            pieces[number] = thread, {role: coders[role](block, each) for role, each in zip(roles, bounds, strict=True)}

    with BufferedReader(open_bytes(path)) as stream:
        stream.read(len(BOM_UTF8) * stream.peek().startswith(BOM_UTF8))
        if any(b"\r" in stream.readline().removesuffix(b"\r\n") for _ in range(skipped_lines)):
            return None  # it would end a line too
        blocks = enumerate(_blocks(stream))
        in_parallel(read, range(len(vocabularies)))
    if gave_up.is_set() or not pieces:
        return None
    in_order = [pieces[number] for number in sorted(pieces)]

    def joined(role: str) -> pa.ChunkedArray | pa.Array:
        if role == "time":
            return pa.chunked_array([cells[role] for _, cells in in_order]).cast(pa.string())
        own = [each[role] for each in vocabularies]
        firsts = list(accumulate((each.count for each in own), initial=0))
        numbers = np.concatenate([cells.pop(role) + firsts[thread] for thread, cells in in_order])
        fields = pa.concat_arrays([each.fields() for each in own]).cast(pa.string())
        return pa.DictionaryArray.from_arrays(numbers, fields, safe=False)

    return pa.table({role: joined(role) for role in columns})


def _blocks(stream: BufferedReader) -> Iterator[ndarray]:
    """Whole lines, with `WORD` spare bytes after them."""
    while lines := stream.read(BLOCK_BYTES):
        yield np.frombuffer(b"".join([lines, stream.readline(), b"\n", bytes(WORD)]), np.uint8)


def _cells(block: ndarray, bounds: ndarray) -> pa.Array:
    """One column's fields, as bytes. The bounds cut the block into fields and the gaps between them."""
    buffers = [None, pa.py_buffer(np.append(bounds, len(block)).astype(np.int32)), pa.py_buffer(block)]
    return pa.Array.from_buffers(pa.binary(), bounds.size, buffers).take(np.arange(0, bounds.size, 2))
