"""What a model file holds, as NumPy arrays. Nothing here imports torch, and opening a file runs no code from it.

| Arrays | Hold |
|---|---|
| `weights.*` | The module's state |
| `history.*`, `unlabeled.*` | The training rows |
| `ids.*`, `facts.titles`, `facts.columns` | Arrow streams |
| `facts.features`, `taxonomy.*` | What the model took from the item table |
| `item_features.*`, `user_features.*` | Sparse features, and as JSON what encodes later rows |
| `serving.*` | What answers questions without the module: see `serving_arrays` |

Version 3 added the checksum, `facts.columns`, `serving.*` and the digests of updates. An older file gets them when
its module has been restored, and is saved as version 3.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import pyarrow as pa
lazy from numpy import ndarray

from penchant.errors import InputError
lazy from penchant.conf.defaults import defaults
lazy from penchant.datamodules.data.ids import Ids
lazy from penchant.datamodules.data.settings import DataSettings
lazy from penchant.storage.tensor_file import read_arrays, write_arrays

type Stamp = tuple[int, ...] | None

VERSION = 3
FILE_NAME = "model.safetensors"
ADDED_SETTINGS: dict[str, dict[str, Any]] = {  # since version 1, with the values that older files imply
    "ials": {"popularity_damping": 0},
    "ensemble": {"time_features": False},
}


def locate(path: str | os.PathLike) -> Path:
    """A folder stands for the model file in it."""
    path = Path(path).expanduser()
    return path / FILE_NAME if path.is_dir() else path


def find_model(path: str | os.PathLike) -> Path:
    """As `locate`, for a file that must exist."""
    folder, file = Path(path).expanduser(), locate(path)
    if not file.is_file():
        for run in chain(folder.glob(f"*/{FILE_NAME}"), folder.glob(f"*/*/{FILE_NAME}")):
            raise InputError(f"{folder} holds runs, such as {run.parent}. Name one: penchant compare ranks them.")
        raise InputError(f"{file} does not exist. Give a model file, or the folder of a finished run.")
    return file


def stamp_of(file: Path) -> Stamp:
    """Something that changes whenever the file is replaced or written to. None if there is no file."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def blamed_on(file: Path | None) -> Iterator[None]:
    """Report whatever fails inside the block as damage to that file."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror or error}.") from None
    except (LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{file} is not a whole Penchant model file ({error}).") from None


@dataclass(frozen=True)
class Stored:
    about: dict[str, Any]  # the version, the model's name and settings, how its data was read, and its metrics
    arrays: dict[str, Any]
    file: Path | None = None  # that it was read from, with links followed
    stamp: Stamp = None  # of that file, from just before

    @classmethod
    def read(cls, path: str | os.PathLike, mapped: bool = False) -> Stored:
        """Read a model file, or the one in a run folder, and check it. `read_arrays` explains `mapped`."""
        stamp = stamp_of(file := find_model(path).resolve())
        with blamed_on(file):
            about, arrays = read_arrays(file, mapped)
            if (version := about["version"]) > VERSION:
                raise InputError(
                    f"{file} has format version {version}, but this Penchant reads up to {VERSION}. Upgrade."
                )
        return cls(about, arrays, file, stamp)

    def write(self, file: Path) -> None:
        write_arrays(file, self.about, self.arrays)

    @property
    def metrics(self) -> dict[str, Any]:
        return self.about["metrics"]

    @property
    def settings(self) -> dict[str, Any]:
        return (
            {"half_life": False, "trend": False} | ADDED_SETTINGS.get(self.about["model"], {}) | self.about["settings"]
        )

    @cached_property
    def reading(self) -> DataSettings:
        """Settings added since the file was written take their defaults."""
        known, saved = defaults("data/default"), self.about["reading"]
        groups = {name: known[name] | saved.get(name, {}) for name in known if isinstance(known[name], dict)}
        return DataSettings.model_validate(known | saved | groups).without_sources()

    @cached_property
    def users(self) -> Ids:
        return Ids(self._column("ids.users"))

    @cached_property
    def items(self) -> Ids:
        return Ids(self._column("ids.items"))

    @cached_property
    def titles(self) -> pa.Array | None:
        return self._column("facts.titles") if "facts.titles" in self.arrays else None

    @cached_property
    def columns(self) -> pa.Table | None:
        """The item table, with a row for each item."""
        return unpacked(self.arrays["facts.columns"]) if "facts.columns" in self.arrays else None

    def serving_array(self, name: str) -> Any:
        """None if the model has no such array. One that equals a weight is stored only as that weight."""
        return self.arrays.get(self.about["serving"]["aliases"].get(name, f"serving.{name}"))

    def describe(self) -> dict[str, Any]:
        """What `inspect` shows."""
        rows, times = len(self.arrays["history.values"]), " and times" * ("history.times" in self.arrays)
        return {
            "format_version": self.about["version"],
            **{name: value for name, value in self.metrics.items() if name != "breakdown"},
            "personal_data": f"{len(self.users):,} users' ids and history: {rows:,} items with values{times}",
            "item_columns": [] if self.columns is None else self.columns.column_names,
            "tensors": {name: f"{each.dtype} {list(each.shape)}" for name, each in sorted(self.arrays.items())},
        }

    def _column(self, name: str) -> pa.Array:
        return unpacked(self.arrays[name])["values"].combine_chunks()


def packed(table: pa.Table) -> ndarray:
    """The table as the bytes of an Arrow stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpacked(stream: ndarray) -> pa.Table:
    table = pa.ipc.open_stream(stream.tobytes()).read_all()
    table.validate(full=True)
    return table
