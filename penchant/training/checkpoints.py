"""Checkpoints between epochs, from which a run resumes exactly."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from pickle import UnpicklingError
from time import monotonic
from typing import Any, BinaryIO, cast
from zipfile import BadZipFile, ZipFile

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from penchant.errors import InputError, Interrupted
from penchant.kernels import ranks
from penchant.storage.atomic import replacing

SECONDS_BETWEEN_CHECKPOINTS = 60
STOPS = signal.SIGINT, signal.SIGTERM
RANK_MEMBER = "archive/rank-{}.ckpt"  # torch wants every member in its own folder
PIECE_BYTES = 2**20


class CheckpointFile(TorchCheckpointIO):
    """Writes a checkpoint atomically, and only on the first rank's disk.

    Lightning's own plugin holds two more copies in memory, and needs a disk that all ranks share.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as draft:
            with draft.open("wb") as file:
                try:
                    torch.save(checkpoint | {"ranks": ranks.count()}, file)
                except RuntimeError as error:  # how torch reports a full disk
                    raise error.__context__ or error from None
            self.add_other_ranks(draft)

    def add_other_ranks(self, file: Path) -> None:
        """Under DDP their states are the same."""

    def state_for(self, rank: int, checkpoint: dict[str, Any], path: Any) -> dict[str, Any]:
        return checkpoint

    def load_checkpoint(self, path: Any, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        if ranks.rank():
            return ranks.receive()
        with _blamed_on(path):
            checkpoint = super().load_checkpoint(path, *arguments, **keywords)
        if (count := checkpoint.pop("ranks", 1)) != ranks.count():
            raise InputError(f"{path} is of a job with {count} ranks. Resume it with as many.")
        for rank in range(1, count):
            ranks.send(self.state_for(rank, checkpoint, path), rank)
        return checkpoint


class CheckpointOfEachRank(CheckpointFile):
    """Saves every rank's state in one file, since ranks that train on shards differ.

    A checkpoint is a zip archive. The other ranks' are streamed into it as members, so no rank holds two states.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if ranks.rank():
            torch.save(checkpoint, cast(BinaryIO, _ToFirstRank()))
            ranks.send(None, 0)
        else:
            super().save_checkpoint(checkpoint, path)

    def add_other_ranks(self, file: Path) -> None:
        with ZipFile(file, "a") as archive:
            for rank in range(1, ranks.count()):
                with archive.open(RANK_MEMBER.format(rank), "w", force_zip64=True) as member:
                    member.writelines(iter(partial(ranks.receive, rank), None))

    def state_for(self, rank: int, checkpoint: dict[str, Any], path: Any) -> dict[str, Any]:
        with _blamed_on(path), ZipFile(path) as archive:
            return torch.load(BytesIO(archive.read(RANK_MEMBER.format(rank))), "cpu", weights_only=True)


class _ToFirstRank:
    """A file for `torch.save`, whose bytes are sent in pieces."""

    def write(self, content: memoryview) -> int:
        for start in range(0, len(content), PIECE_BYTES):
            ranks.send(bytes(content[start : start + PIECE_BYTES]), 0)
        return len(content)

    def flush(self) -> None:
        """Nothing is held back."""


@contextmanager
def _blamed_on(path: Any) -> Iterator[None]:
    try:
        yield
    except RuntimeError, EOFError, OSError, UnpicklingError, BadZipFile, KeyError:
        raise InputError(f"{path} is damaged. Delete it, and resume=true repeats that fit from its start.") from None


class Checkpoint(Callback):
    """Saves about once a minute, when a fit ends, and when Ctrl-C or SIGTERM asks it to stop.

    A signal waits for the end of the epoch, unless the last epoch is saved already or it is the second signal.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.finished, self.is_saved, self.stop_signal = path, False, False, 0

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.should_stop, self.saved_at, self.is_saved = self.finished, monotonic(), self.path.exists()
        if threading.current_thread() is threading.main_thread():
            for stop in STOPS:
                # The first rank decides for all. The end of the fit puts the old handlers back.
                signal.signal(stop, signal.SIG_IGN if ranks.rank() else self._asked_to_stop)

    def _asked_to_stop(self, number: int, _: Any) -> None:
        if self.stop_signal or self.is_saved:
            raise Interrupted(number)
        self.stop_signal = number

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.finished, self.is_saved = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs, False
        due = self.finished or self.stop_signal > 0 or monotonic() - self.saved_at > SECONDS_BETWEEN_CHECKPOINTS
        if ranks.total(due) if ranks.count() > 1 else due:
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved_at, self.is_saved = monotonic(), True
            if self.stop_signal:
                raise Interrupted(self.stop_signal)

    def state_dict(self) -> dict[str, Any]:
        return {"finished": self.finished}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.finished = state_dict["finished"]
