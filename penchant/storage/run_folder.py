"""The `out` folder of a run: its config, checkpoints, TensorBoard events, metrics and model."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.source import Source
from penchant.errors import InputError
from penchant.serving.recommender import Recommender
from penchant.storage.atomic import DRAFT, replacing
from penchant.storage.group_results import write_group_results
from penchant.storage.locks import RUN_LOCK, locked_run
from penchant.storage.stored import FILE_NAME
from penchant.training import composed
from penchant.training.checkpoints import Checkpoint
from penchant.training.config import RunConfig
from penchant.training.fitting import Outputs
from penchant.training.results import log_results

MAY_CHANGE_ON_RESUME = "out", "overwrite", "resume", "threads", "sweep", "logger", "callbacks"


def identity(fingerprint: str, config: dict[str, Any]) -> str:
    """What must be the same for a run to be resumed."""
    settings = {key: value for key, value in config.items() if key not in MAY_CHANGE_ON_RESUME}
    return json.dumps({"data": fingerprint, "settings": settings}, sort_keys=True)


class RunFolder:
    def __init__(self, run_config: RunConfig, config: dict[str, Any]) -> None:
        self.run_config, self.path = run_config, Path(run_config.run.out).expanduser()
        self.config = config | {"out": str(self.path)}
        self.checkpoints, self.events = self.path / "checkpoints", self.path / "tensorboard"
        self.logger: Logger | None = None  # of the first stage, which also gets the results
        if self.path.is_file():
            raise InputError(f"out={self.path} is a file. Choose a folder.")
        self._refuse_if_taken()

    def _refuse_if_taken(self) -> None:
        run = self.run_config.run
        if not (run.overwrite or run.resume) and any(each.name != RUN_LOCK for each in self.path.glob("*")):
            raise InputError(f"{self.path} is not empty. Choose another out, or set overwrite=true or resume=true.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """No other training or update can write here meanwhile."""
        with locked_run(self.path):
            self._refuse_if_taken()  # another run may have come and gone while this one read its data
            yield

    def begin(self, dataset: Dataset) -> None:
        """Note what is being trained, which shows that `out` can be written, and clear away what is not resumed."""
        self.source = Source.of(dataset)
        run = self.run_config.run
        wanted = identity(dataset.fingerprint(), self.config)
        note = self.checkpoints / "run.json"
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

    def outputs(self, stage: str) -> Outputs:
        stage = stage.replace(" ", "-")
        outputs, checkpoint = composed.outputs(self.config, stage), self.checkpoints / f"{stage}.ckpt"
        outputs.callbacks.append(Checkpoint(checkpoint))
        outputs.resume_from, outputs.source = checkpoint if checkpoint.exists() else None, self.source
        self.logger = outputs.logger if stage == "train" else self.logger
        return outputs

    def finish(self, recommender: Recommender, groups: dict[str, list[float]] | None) -> None:
        """An earlier run's files are replaced only once all the new ones are written."""
        with replacing(self.path / "metrics.json") as metrics, replacing(self.path / "config.yaml") as config:
            metrics.write_text(json.dumps(recommender.metrics, indent=2) + "\n")
            config.write_text(composed.to_yaml(self.config))
            recommender.save(self.path / FILE_NAME)
            write_group_results(self.path, groups)
        if logger := self.logger or composed.outputs(self.config, "train").logger:
            log_results(logger, recommender, self.run_config.run.seed)
