"""The `out` folder of a run: its config, checkpoints, TensorBoard events, metrics and model."""

import json
import shutil
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import TensorBoardLogger
from omegaconf import OmegaConf

from penchant.errors import InputError
from penchant.serving.recommender import Recommender
from penchant.storage.atomic import DRAFT, replacing
from penchant.storage.stored import FILE_NAME, locate
from penchant.training import tensorboard
from penchant.training.checkpoints import Checkpoint
from penchant.training.config import RunConfig
from penchant.training.fitting import Outputs

MAY_CHANGE_ON_RESUME = "out", "overwrite", "resume", "threads", "sweep"


def identity(fingerprint: str, config: dict[str, Any]) -> str:
    """What must be the same for a run to be resumed."""
    settings = {key: value for key, value in config.items() if key not in MAY_CHANGE_ON_RESUME}
    return json.dumps({"data": fingerprint, "settings": settings}, sort_keys=True)


class RunFolder:
    def __init__(self, run_config: RunConfig, config: dict[str, Any]) -> None:
        self.run_config, self.config, self.path = run_config, config, Path(run_config.run.out).expanduser()
        self.checkpoints, self.events = self.path / "checkpoints", self.path / "tensorboard"
        if self.path.is_file():
            raise InputError(f"out={self.path} is a file. Choose a folder.")
        if self.path.is_dir() and any(self.path.iterdir()) and not (run_config.run.overwrite or run_config.run.resume):
            raise InputError(f"{self.path} is not empty. Choose another out, or set overwrite=true or resume=true.")

    def begin(self, fingerprint: str) -> None:
        """Note what is being trained, which shows that `out` can be written, and clear away what is not resumed."""
        run, wanted, note = self.run_config.run, identity(fingerprint, self.config), self.checkpoints / "run.json"
        resumes = run.resume and note.exists()
        if resumes and note.read_text() != wanted:
            raise InputError(
                f"The run in {self.path} had other data or settings. Repeat them, or set overwrite=true instead."
            )
        if run.resume and not resumes and not run.overwrite and (self.path / FILE_NAME).exists():
            raise InputError(
                f"{self.path} holds a model but no checkpoints to resume. Set overwrite=true to replace it."
            )
        for draft in [*self.path.glob(f"{DRAFT}*"), *self.checkpoints.glob(f"{DRAFT}*")]:  # of a run that was killed
            shutil.rmtree(draft, ignore_errors=True)
        with replacing(note) as draft:
            draft.write_text(wanted)
            for stage in () if resumes else ("train", "refit"):
                for checkpoint in self.checkpoints.glob(f"{stage}*.ckpt"):
                    checkpoint.unlink()
                for events in self.events.glob(f"{stage}*"):
                    shutil.rmtree(events)

    def logger(self, stage: str) -> TensorBoardLogger:
        return TensorBoardLogger(self.events, name="", version=stage, default_hp_metric=False)

    def watch(self, title: str) -> Outputs:
        stage = title.replace(" ", "-")
        checkpoint = self.checkpoints / f"{stage}.ckpt"
        return Outputs(title, self.logger(stage), [Checkpoint(checkpoint)], checkpoint if checkpoint.exists() else None)

    def finish(self, recommender: Recommender) -> None:
        """An earlier run's files are replaced only once all the new ones are written."""
        with replacing(self.path / "metrics.json") as metrics, replacing(self.path / "config.yaml") as config:
            metrics.write_text(json.dumps(recommender.metrics, indent=2) + "\n")
            config.write_text(OmegaConf.to_yaml(self.config), encoding="utf-8")
            recommender.save(self.path / FILE_NAME)
        tensorboard.show(self.logger("train"), recommender, self.run_config.run.seed)


def files_with_user_data(model: Path, including_model: bool) -> list[Path]:
    """Checkpoints hold users' parameters, and TensorBoard's events name a few users in sample lists."""
    file = locate(model)
    others = [*file.parent.glob("checkpoints/*.ckpt"), *file.parent.glob("tensorboard/train/events.*")]
    return [file] * including_model + sorted(others)
