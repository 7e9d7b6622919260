"""The model in service, which follows its file and its item table as they are replaced."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from filelock import FileLock

from penchant.errors import InputError
from penchant.serving import lists
from penchant.serving.served import ServedModel
from penchant.storage.stored import Stamp, Stored, blamed_on, find_model, locate, stamp_of

POLL_SECONDS = 1.0

log = logging.getLogger("uvicorn.error")  # the server's own log


def shared_copy(path: Path, folder: Path) -> Stored:
    """Map a copy of the model file in a private folder, which the first worker to want it makes.

    The workers then share its memory, and nothing that is done to the original, even in place, can reach them.
    """
    file = find_model(path)
    copy = folder / f"{'-'.join(map(str, stamp_of(file) or ()))}.safetensors"
    with blamed_on(file), FileLock(folder / "copying"):
        if not copy.exists():
            for old in folder.glob("*.safetensors"):
                old.unlink()  # it stays readable for those who have mapped it
            shutil.copyfile(file, folder / "draft").replace(copy)
        try:
            return replace(Stored.read(copy, mapped=True), file=file)
        except InputError as error:
            raise InputError(str(error).replace(str(copy.resolve()), str(file))) from None


class LiveModel:
    """A request reads `served` once, and so sees the old model or the new one, but never a mixture."""

    def __init__(self, path: Path, items: Path | None, folder: Path, device: str | None = None) -> None:
        self.path, self.items, self.folder, self.device = path, items, folder, device
        self.problem: str | None = None
        self._model: ServedModel  # without the fresh item table
        self._model_stamp: Stamp = None
        self._tried = self._stamps()
        self._load(self._tried[0])

    def _stamps(self) -> tuple[Stamp, Stamp]:
        return stamp_of(locate(self.path)), stamp_of(self.items) if self.items else None

    def _load(self, stamp: Stamp) -> None:
        if stamp is None or stamp != self._model_stamp:
            model = ServedModel(shared_copy(self.path, self.folder), device=self.device)
            _warm_up(model)
        else:
            model = self._model
        self.served = model if self.items is None else model.with_item_table(self.items)
        self._model, self._model_stamp, self.loaded = model, stamp, datetime.now(UTC)

    def refresh(self) -> None:
        """Load the files again if either has changed. If that fails, the old model stays in service."""
        if (stamps := self._stamps()) == self._tried:
            return
        self._tried = stamps
        try:
            self._load(stamps[0])
        except Exception as error:
            self.problem = "The model file or the item table is damaged or missing. The earlier one is still served."
            log.error(f"{self.problem} {error}", exc_info=not isinstance(error, InputError))
        else:
            self.problem = None
            log.info(f"Now serving {len(self.served.users):,} users from {self.path}.")

    @contextmanager
    def following(self) -> Iterator[None]:
        """Refresh in the background, for the length of the block."""
        stopped = threading.Event()

        def follow() -> None:
            while not stopped.wait(POLL_SECONDS):
                self.refresh()

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()


def _warm_up(model: ServedModel) -> None:
    """Answer one question, which builds the indexes before a request waits for them, and shows that the model works."""
    user = model.users.values[int(np.argmax(model.scorer.known_users))].as_py()
    list(lists.recommend(model, [user]))
