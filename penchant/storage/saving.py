"""Saving a model over an earlier one, and keeping the run folder around it true to the new model."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from penchant.errors import InputError
from penchant.storage.atomic import remove_abandoned, replacing
from penchant.storage.locks import locked_model
from penchant.storage.stored import FILE_NAME, Stamp, Stored, locate, stamp_of

USERS_IN_EVENTS = b"| user | items |"  # the heading of the sample lists that 0.3.0 and earlier gave TensorBoard


@dataclass
class Origin:
    """The file that a model was loaded from, as this process last saw it."""

    file: Path
    stamp: Stamp


def save(stored: Stored, path: str | os.PathLike, origin: Origin | None, only_if_unchanged: bool) -> None:
    """Write the model and, in a run folder, its metrics.json."""
    file = locate(path).resolve()
    if origin is None or file != origin.file:
        return _write(stored, file)
    with locked_model(file):
        if only_if_unchanged and stamp_of(file) not in (origin.stamp, None):
            raise InputError(
                f"Another job has changed {file} since it was loaded, and saving would undo that. "
                "Load it again and repeat the change."
            )
        _write(stored, file)
        origin.stamp = stamp_of(file)


def _write(stored: Stored, file: Path) -> None:
    stored.write(file)
    if file.name == FILE_NAME and (metrics := file.with_name("metrics.json")).exists():
        with replacing(metrics) as draft:
            draft.write_text(json.dumps(stored.metrics, indent=2) + "\n")


def files_with_user_data(model: Path) -> list[Path]:
    """The other files of a model's run that hold users' ids, rows or parameters."""
    run = locate(model).resolve().parent
    events = [path for path in run.glob("tensorboard/*/events.*") if USERS_IN_EVENTS in path.read_bytes()]
    return sorted([*run.glob("checkpoints/**/*.ckpt"), *events])


def remove_user_data(model: Path) -> list[Path]:
    """Delete the drafts that killed writers left and, if the model is a run's own, `files_with_user_data`.

    Returns:
        Those of `files_with_user_data` that it deleted.
    """
    file = locate(model).resolve()
    doomed = files_with_user_data(file) if file.name == FILE_NAME else []
    try:
        for folder in (file.parent, *file.parent.glob("checkpoints/**/")):
            remove_abandoned(folder)
        for path in doomed:
            path.unlink()
    except OSError as error:
        raise InputError(f"{error.filename} holds users' data but cannot be deleted: {error.strerror}.") from None
    return doomed
