"""The `out` folder of a run: its config, checkpoints, TensorBoard events, metrics and model."""

import json
import shutil
from pathlib import Path
from time import monotonic
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from omegaconf import OmegaConf

from penchant import board
from penchant.atomic import replacing
from penchant.errors import InputError
from penchant.fitting import Outputs
from penchant.model_file import FILE_NAME, locate
from penchant.recipe import Recipe
from penchant.recommender import Recommender

CHECKPOINT_SECONDS = 60
MAY_CHANGE_ON_RESUME = "out", "overwrite", "resume", "threads", "sweep"


def identity(fingerprint: str, config: dict[str, Any]) -> str:
    """What must be the same for a run to be resumed."""
    settings = {key: value for key, value in config.items() if key not in MAY_CHANGE_ON_RESUME}
    return json.dumps({"data": fingerprint, "settings": settings}, sort_keys=True)


class Checkpoint(Callback):
    """Saves between epochs, about once a minute, and when a fit ends."""

    def __init__(self, path: Path) -> None:
        self.path, self.saved_at, self.finished = path, monotonic(), False

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.should_stop = self.finished

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.finished = trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs
        if self.finished or monotonic() - self.saved_at > CHECKPOINT_SECONDS:
            with replacing(self.path) as draft:
                trainer.save_checkpoint(draft, weights_only=False)
            self.saved_at = monotonic()

    def state_dict(self) -> dict[str, Any]:
        return {"finished": self.finished}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.finished = state_dict["finished"]


class RunFolder:
    def __init__(self, recipe: Recipe, config: dict[str, Any]) -> None:
        self.recipe, self.config, self.path = recipe, config, Path(recipe.run.out).expanduser()
        self.checkpoints, self.events = self.path / "checkpoints", self.path / "tensorboard"
        if self.path.is_file():
            raise InputError(f"out={self.path} is a file. Choose a folder.")
        if self.path.is_dir() and any(self.path.iterdir()) and not (recipe.run.overwrite or recipe.run.resume):
            raise InputError(f"{self.path} is not empty. Choose another out, or set overwrite=true or resume=true.")

    def begin(self, fingerprint: str) -> None:
        """Note what is being trained, and clear away an earlier attempt unless it is resumed."""
        wanted, note = identity(fingerprint, self.config), self.checkpoints / "run.json"
        if self.recipe.run.resume and note.exists():
            if note.read_text() != wanted:
                raise InputError(
                    f"The run in {self.path} had other data or settings. Repeat them, or set overwrite=true instead."
                )
            return
        if self.recipe.run.resume and not self.recipe.run.overwrite and (self.path / FILE_NAME).exists():
            raise InputError(
                f"{self.path} holds a model but no checkpoints to resume. Set overwrite=true to replace it."
            )
        for stage in ("train", "refit"):
            for checkpoint in self.checkpoints.glob(f"{stage}*.ckpt"):
                checkpoint.unlink()
            for events in self.events.glob(f"{stage}*"):
                shutil.rmtree(events, ignore_errors=True)
        with replacing(note) as draft:
            draft.write_text(wanted)

    def logger(self, stage: str) -> TensorBoardLogger:
        return TensorBoardLogger(self.events, name="", version=stage, default_hp_metric=False)

    def watch(self, title: str) -> Outputs:
        stage = title.replace(" ", "-")
        checkpoint = self.checkpoints / f"{stage}.ckpt"
        return Outputs(title, self.logger(stage), [Checkpoint(checkpoint)], checkpoint if checkpoint.exists() else None)

    def finish(self, recommender: Recommender) -> None:
        metrics = recommender.metrics
        recommender.save(self.path / FILE_NAME)
        for name, text in {
            "metrics.json": json.dumps(metrics, indent=2) + "\n",
            "config.yaml": OmegaConf.to_yaml(self.config),
        }.items():
            with replacing(self.path / name) as draft:
                draft.write_text(text, encoding="utf-8")
        board.show(self.logger("train"), recommender, self.recipe.run.seed)


def files_with_user_data(model: Path, including_model: bool) -> list[Path]:
    """Checkpoints hold users' parameters, and TensorBoard's events name a few users in sample lists."""
    file = locate(model)
    others = [*file.parent.glob("checkpoints/*.ckpt"), *file.parent.glob("tensorboard/train/events.*")]
    return [file] * including_model + sorted(others)
