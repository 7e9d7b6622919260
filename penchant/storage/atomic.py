"""Files that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from penchant.errors import InputError

DRAFT = ".partial-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once the block succeeds.

    If `path` is a link, its target is replaced. A replaced file keeps its permissions, and a new one follows the umask.
    """
    try:
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent) as folder:
            draft = folder / "draft"
            draft.touch()
            before = (target if target.exists() else draft).stat()
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            _copy_permissions(before, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None


def _copy_permissions(before: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(PermissionError):  # only root may give a file away
                os.chown(path, owner, group)
    path.chmod(before.st_mode)


@contextmanager
def scratch_folder(parent: Path, prefix: str = DRAFT) -> Iterator[Path]:
    """A private folder that is removed after the block or, if this process is killed, by the next call."""
    remove_abandoned(parent, prefix)
    with (
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, "lock")),
    ):
        Path(folder, "started").touch()
        yield Path(folder)


def remove_abandoned(parent: Path, prefix: str = DRAFT) -> None:
    """Remove the scratch folders that no living process has locked."""
    for folder in parent.glob(f"{prefix}*"):
        with suppress(OSError):  # it is in use, or another account's
            if any(entry.name != "lock" for entry in folder.iterdir()):  # otherwise its owner is about to lock it
                with FileLock(folder / "lock", blocking=False):
                    shutil.rmtree(folder)
