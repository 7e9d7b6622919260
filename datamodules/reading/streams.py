"""Opens files that may be compressed."""

import csv
import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from penchant.errors import InputError

CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}
UNREADABLE = OSError, EOFError, lzma.LZMAError


def compression(path: Path) -> str | None:
    return CODECS.get(path.suffix.lower())


def open_bytes(path: Path) -> Any:
    """A binary stream of the file, unpacked if its suffix names a compression."""
    codec = compression(path)
    return lzma.open(path) if codec == "xz" else pa.input_stream(path, codec)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Like `open_bytes`, as text. A failure to read or decode it inside the block becomes an `InputError`."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with io.TextIOWrapper(open_bytes(path), codec) as text:
            yield text
    except UnicodeError:
        raise _encoding_error(path, encoding) from None
    except (*UNREADABLE, csv.Error) as error:
        raise InputError(f"{path} cannot be read as text: {error}.") from None


def _encoding_error(path: Path, encoding: str) -> InputError:
    with io.TextIOWrapper(open_bytes(path), "utf-8", "replace") as text:
        line = next((number for number, content in enumerate(text, 1) if "\ufffd" in content), 1)
    return InputError(f"{path}, line {line}: this is not {encoding} text. Set data.encoding, such as cp1252 or utf-16.")
