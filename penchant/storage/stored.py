"""Opening a model file, and the parts of it that need no torch."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError, safe_open

from penchant.datamodules.data.ids import Ids
from penchant.errors import InputError

if TYPE_CHECKING:
    from penchant.datamodules.data.settings import DataSettings

VERSION = 2
FILE_NAME = "model.safetensors"
ADDED_SETTINGS = {"ials": {"popularity_damping": 0}}  # since version 1, with the values that those files imply


def locate(path: str | os.PathLike) -> Path:
    """A folder stands for the model file in it."""
    path = Path(path).expanduser()
    return path / FILE_NAME if path.is_dir() else path


class Stored:
    def __init__(self, file: Any) -> None:
        self.file, self.names = file, set(file.keys())
        self.about = json.loads((file.metadata() or {})["penchant"])

    def __getitem__(self, name: str) -> Any:
        return self.file.get_tensor(name)

    @property
    def settings(self) -> dict[str, Any]:
        return ADDED_SETTINGS.get(self.about["model"], {}) | self.about["settings"]

    @cached_property
    def reading(self) -> DataSettings:
        from penchant.conf.defaults import defaults
        from penchant.datamodules.data.settings import DataSettings  # most small questions read no table

        return DataSettings.model_validate(defaults("data/default") | self.about["reading"]).without_sources()

    def labels(self) -> tuple[Ids, Ids, pa.Array | None]:
        """The users, the items and their titles."""
        titles = self._unpacked("facts.titles") if "facts.titles" in self.names else None
        return Ids(self._unpacked("ids.users")), Ids(self._unpacked("ids.items")), titles

    def _unpacked(self, name: str) -> pa.Array:
        values = pa.ipc.open_stream(np.asarray(self[name]).tobytes()).read_next_batch()["values"]
        values.validate(full=True)
        return values


def packed(values: pa.Array) -> np.ndarray:
    batch, sink = pa.record_batch({"values": values}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8).copy()


@contextmanager
def opened(path: str | os.PathLike, framework: str) -> Iterator[Stored]:
    """With tensors of "torch" or "numpy". Whatever fails inside the block is blamed on the file."""
    folder, path = Path(path).expanduser(), locate(path)
    if not path.is_file():
        for run in chain(folder.glob(f"*/{FILE_NAME}"), folder.glob(f"*/*/{FILE_NAME}")):
            raise InputError(f"{folder} holds runs, such as {run.parent}. Name one: penchant compare ranks them.")
        raise InputError(f"{path} does not exist. Give a model file, or the folder of a finished run.")
    try:
        with safe_open(path, framework) as file:
            if (version := (stored := Stored(file)).about["version"]) > VERSION:
                raise InputError(
                    f"{path} has format version {version}, but this Penchant reads up to {VERSION}. Upgrade."
                )
            yield stored
    except InputError:
        raise
    except (SafetensorError, OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole Penchant model file ({error}).") from None
