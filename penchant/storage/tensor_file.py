"""A safetensors file of NumPy arrays, with JSON metadata and a checksum of both.

It is read here, and not by `safetensors.safe_open`, which copies each array and opens the path more than once, and
so can see two files while one replaces the other. It is written here a piece at a time, since `save_file` would bring
all of a spilled history into memory. The format is eight bytes that give the length of a JSON header, the header, and
then the arrays' bytes.
"""

import json
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy import ndarray

from penchant.datamodules.data import spill
from penchant.storage.atomic import replacing

METADATA_KEY, CHECKSUM = "penchant", "checksum"
FIRST_VERSION_WITH_CHECKSUM = 3
DTYPES = {
    "BOOL": "?",
    "BF16": "<i2",  # NumPy has no bfloat16, so its bits are kept as integers
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
}
DTYPE_NAMES = {np.dtype(code): name for name, code in DTYPES.items() if name != "BF16"}
PIECE_BYTES = 2**24


def write_arrays(path: Path, about: dict[str, Any], arrays: dict[str, ndarray]) -> None:
    """Replace the file in one step. The arrays must be contiguous."""
    text = json.dumps(about)
    arrays = arrays | {CHECKSUM: _checksum(text, arrays)}
    arrays = dict(sorted(arrays.items(), key=lambda each: (-each[1].itemsize, each[0])))  # so that each is aligned
    entries, end = {}, 0
    for name, array in arrays.items():
        offsets, end = (end, end + array.nbytes), end + array.nbytes
        entries[name] = {"dtype": DTYPE_NAMES[array.dtype], "shape": array.shape, "data_offsets": offsets}
    header = json.dumps({"__metadata__": {METADATA_KEY: text}, **entries}, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for array in arrays.values():
            file.writelines(_bytes_of(array))


def _bytes_of(array: ndarray) -> Iterator[memoryview]:
    return (piece.data for piece in spill.pieces(array.reshape(-1).view(np.uint8), PIECE_BYTES))


def read_arrays(path: Path, mapped: bool) -> tuple[dict[str, Any], dict[str, ndarray]]:
    """The metadata and the arrays. A damaged file raises ValueError, LookupError or TypeError.

    Mapped arrays open sooner, and processes share their memory. They survive a new file being renamed over the path,
    but not the file being written to in place.
    """
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if not 0 < length < min(file.seek(0, 2), 100_000_000):  # the format's own limit
            raise ValueError("it has no header")
        file.seek(0)
        if mapped:
            content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
        else:
            content = np.fromfile(file, np.uint8)
    header, body = dict(json.loads(content[8 : 8 + length].tobytes())), content[8 + length :]
    about = json.loads(text := header.pop("__metadata__")[METADATA_KEY])
    if len(body) != max(entry["data_offsets"][1] for entry in header.values()):
        raise ValueError("its length is wrong")
    arrays = {
        name: body[slice(*entry["data_offsets"])].view(DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in header.items()
    }
    has_checksum = CHECKSUM in arrays or about["version"] == FIRST_VERSION_WITH_CHECKSUM
    if has_checksum and not np.array_equal(arrays.pop(CHECKSUM), _checksum(text, arrays)):
        raise ValueError("its checksum does not match, so it has been damaged")
    return about, arrays


def _checksum(text: str, arrays: dict[str, ndarray]) -> ndarray:
    """XXH3-128 of the metadata, and then of each array's name, type, shape and bytes, in order of name."""
    digest = xxhash.xxh3_128(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {list(array.shape)}".encode())
        for piece in _bytes_of(array):
            digest.update(piece)
    return np.frombuffer(digest.digest(), np.uint8)
