"""Arrays that live in temporary files, and take memory only while they are in use.

A spilled array is an ordinary mapped one. Reading it brings its pages in, and `release` lets them go again. So a pass
that works a piece at a time never holds the whole.
"""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy import ndarray

from penchant.errors import InputError

PIECE = 2**21  # elements

_addresses: WeakKeyDictionary[mmap.mmap, range] = WeakKeyDictionary()


def spilled(parts: Iterable[ndarray]) -> ndarray:
    """One or more arrays end to end, in a file with no name, which goes when the result or the process does."""
    folder = os.environ.get("TMPDIR") or None  # tempfile would pass over one that it cannot write to, in silence
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            for part in parts:
                file.write(np.ascontiguousarray(part).data)
            file.flush()
            if not file.tell():
                return part
            mapping = mmap.mmap(file.fileno(), 0)
    except OSError as error:
        raise InputError(
            f"Rows cannot be kept in {folder or tempfile.tempdir or 'a temporary folder'}: {error.strerror}. "
            "Set TMPDIR to a folder that can be written, on a disk with room for the rows."
        ) from None
    array = np.frombuffer(mapping, part.dtype).reshape(-1, *part.shape[1:])
    _addresses[mapping] = range(array.ctypes.data, array.ctypes.data + array.nbytes)
    return array


def is_spilled(address: int) -> bool:
    return any(address in addresses for addresses in list(_addresses.values()))


def release() -> None:
    """Take the pages of every spilled array out of this process. Their contents stay in the files."""
    for mapping in list(_addresses):
        with suppress(AttributeError):  # Windows has no madvise
            mapping.madvise(mmap.MADV_DONTNEED)


def pieces(column: Any, size: int | None = None) -> Iterator[Any]:
    """Consecutive slices of an array or a tensor, and at least one. Each is released once the caller is done."""
    size = size or PIECE
    for start in range(0, max(len(column), 1), size):
        yield column[start : start + size]
        release()
