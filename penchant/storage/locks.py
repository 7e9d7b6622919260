"""One writer at a time for each model file, across threads and processes. Readers need no lock."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from penchant.errors import InputError
from penchant.storage.stored import FILE_NAME, locate

SUFFIX = ".lock"
RUN_LOCK = FILE_NAME + SUFFIX  # an empty file that stays in a run folder

log = logging.getLogger(__name__)


@contextmanager
def locked_model(path: str | os.PathLike, *, wait: bool = True) -> Iterator[None]:
    """Hold the right to replace a model file. The system releases it if the process dies.

    Args:
        path: A model file, a link to one, or a run folder.
        wait: Whether to wait for another holder. If false, another holder is an `InputError`.
    """
    file = locate(path).resolve()
    # As a singleton, the thread that holds the lock can take it again. The mode lets other accounts take it too.
    lock = FileLock(file.with_name(file.name + SUFFIX), mode=0o666, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise InputError(f"Another job is writing to {file.parent}. Wait for it, or choose another out.") from None
        log.info(f"Waiting for another job that is writing {file}.")
        lock.acquire()
    except OSError as error:
        raise InputError(f"{file} cannot be written: {error.strerror or error}.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def locked_run(folder: Path) -> Iterator[None]:
    """Claim a run folder for one training, and create it if needed. Raises `InputError` if another job has it."""
    with locked_model(folder / FILE_NAME, wait=False):
        yield
