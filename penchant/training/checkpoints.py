"""Checkpoints between epochs, from which a run resumes exactly."""

import signal
import threading
from pathlib import Path
from pickle import UnpicklingError
from time import monotonic
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.utilities import move_data_to_device
from lightning.pytorch.plugins import TorchCheckpointIO

from penchant.errors import InputError, Interrupted
from penchant.kernels import ranks
from penchant.storage.atomic import replacing

SECONDS_BETWEEN_CHECKPOINTS = 60
STOPS = signal.SIGINT, signal.SIGTERM


class CheckpointFile(TorchCheckpointIO):
    """Writes a checkpoint atomically, and only on the first rank's disk.

    Lightning's own plugin holds two more copies in memory, and needs a disk that all ranks share.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            try:
                torch.save(checkpoint | {"ranks": ranks.count()}, file)
            except RuntimeError as error:  # how torch reports a full disk
                raise error.__context__ or error from None

    def load_checkpoint(self, path: Any, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        if ranks.rank():
            return ranks.receive()
        try:
            checkpoint = super().load_checkpoint(path, *arguments, **keywords)
        except RuntimeError, EOFError, OSError, UnpicklingError:
            raise InputError(
                f"{path} is damaged. Delete it, and resume=true repeats that fit from its start."
            ) from None
        others = checkpoint.pop("other_ranks", None) or [checkpoint] * (checkpoint.pop("ranks", 1) - 1)
        if len(others) != ranks.count() - 1:
            raise InputError(f"{path} is of a job with {len(others) + 1} ranks. Resume it with as many.")
        for rank, state in enumerate(others, 1):
            ranks.send(state, rank)
        return checkpoint


class CheckpointOfEachRank(CheckpointFile):
    """Saves every rank's state in one file, since ranks that train on shards differ. Under DDP they do not."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if states := ranks.gathered(move_data_to_device(checkpoint, torch.device("cpu"))):
            super().save_checkpoint(states[0] | {"other_ranks": states[1:]}, path)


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
