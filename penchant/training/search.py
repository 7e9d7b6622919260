"""`sweep=optuna`: a search of one model's settings, on data that is read and split once."""

import copy
import logging
import shlex
import shutil
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
from lightning import Callback, LightningModule, Trainer
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from penchant.errors import Diverged, InputError, TooLarge
from penchant.evaluation.monitors import higher_is_better
from penchant.kernels import ranks
from penchant.storage.run_folder import RunFolder, identity
from penchant.training import composed
from penchant.training.checkpoints import Checkpoint
from penchant.training.config import RunConfig
from penchant.training.fitting import Outputs
from penchant.training.pipeline import read, train
from penchant.training.preparation import prepared
from penchant.training.progress import EpochBar

STARTUP_TRIALS = 8  # drawn at random, and never pruned
ENDED = TrialState.COMPLETE, TrialState.PRUNED
RUN_ONLY_KEYS = "sweep", "out", "overwrite", "resume", "refit", "hydra"  # left out of the best trial's command

log = logging.getLogger(__name__)


class Pruning(Callback):
    """Ends a trial that trails most others at the same epoch, once it has had time to get going."""

    def __init__(self, trial: optuna.Trial, monitor: str) -> None:
        self.trial, self.monitor = trial, f"val/{monitor}"

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.trial.report(float(trainer.callback_metrics[self.monitor]), trainer.current_epoch)
        if trainer.current_epoch >= getattr(module, "patience", 0) and self.trial.should_prune():
            raise optuna.TrialPruned(f"pruned at epoch {trainer.current_epoch + 1}")


class TrialFolder(RunFolder):
    """A trial has no checkpoints and no progress bar, and may be pruned."""

    def __init__(self, run_config: RunConfig, config: dict[str, Any], pruning: Pruning) -> None:
        super().__init__(run_config, config)
        self.pruning = pruning

    def outputs(self, stage: str) -> Outputs:
        outputs = super().outputs(stage)
        outputs.callbacks = [each for each in outputs.callbacks if not isinstance(each, Checkpoint | EpochBar)]
        outputs.callbacks += [self.pruning] * (stage == "train" and ranks.count() == 1)
        return outputs


def suggested(trial: optuna.Trial, space: dict[str, Any]) -> dict[str, Any]:
    """A trial's value for each setting. A list holds choices. A range is log-scaled, unless it includes 0."""
    return {
        name: trial.suggest_categorical(name, values)
        if isinstance(values, list)
        else trial.suggest_float(name, values["low"], values["high"], log=values["low"] > 0)
        for name, values in space.items()
    }


def rounded(settings: dict[str, Any]) -> dict[str, Any]:
    """Round floats to 3 digits before a trial, so that the printed command is short and is exactly what ran."""
    return {name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in settings.items()}


def _model_overrides(overrides: list[str]) -> list[str]:
    return [each for each in overrides if each.partition("=")[0].split(".")[0] not in RUN_ONLY_KEYS]


def folder_name(name: str, overrides: list[str]) -> str:
    """The name of a search's folder. Jobs that differ only in `sweep.*` get the same one, and so share the search."""
    settings = sorted(each for each in _model_overrides(overrides) if not each.startswith("threads="))
    return f"{name}-{zlib.crc32(' '.join(settings).encode()):08x}"


class Search:
    def __init__(self, config: dict[str, Any], overrides: list[str], out: Path) -> None:
        """`out` is the folder that the user named. In a Hydra sweep, this search has a folder inside it."""
        self.run_config, self.config, self.out = composed.run_config(config), config, out
        assert self.run_config.run.sweep is not None
        self.sweep, self.folder = self.run_config.run.sweep, Path(config["out"]).expanduser()
        self.overrides = _model_overrides(overrides)
        fixed = {each.partition("=")[0].removeprefix("model.") for each in overrides}
        self.is_shared = "sweep.worker" in fixed
        self.space = {name: values for name, values in self.run_config.search.items() if values and name not in fixed}
        if not self.space:
            raise InputError(f"{self.run_config.name} has no setting left to search. List some under `search`.")

    def run(self) -> float:
        with prepared(self.run_config, self.out):
            self.dataset, split = read(self.run_config)
            if split is None:
                raise InputError("A search needs rows to validate on. Give more rows, a data.split or data.val_path.")
            self.split, self.dataset.test = replace(split, test=None), None  # no trial can be chosen by its test
            self.monitor = self.run_config.evaluation.monitor_for(self.dataset.feedback)
            study = self._study()
            if len(study.get_trials(False, ENDED)) < self.sweep.trials:
                limit = optuna.study.MaxTrialsCallback(self.sweep.trials, (*ENDED, TrialState.RUNNING))
                study.optimize(self._trial, timeout=self.sweep.minutes and 60 * self.sweep.minutes, callbacks=[limit])
        return self._conclude(study)

    def _study(self) -> optuna.Study:
        """Open or create the study. It is kept in a journal file, which workers on a shared disk can all append to."""
        run, journal = self.run_config.run, self.folder / "journal.log"
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        if journal.exists() and run.overwrite and not run.resume:
            if self.is_shared:
                raise InputError(
                    "Workers cannot overwrite a search, since one might delete another's. Choose another out."
                )
            for trial_folder in self.folder.glob("[0-9]*/checkpoints/run.json"):
                shutil.rmtree(trial_folder.parents[1])
            journal.unlink()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            storage = JournalStorage(JournalFileBackend(str(journal), JournalFileOpenLock(str(journal), 5)))
        except OSError as error:
            raise InputError(f"{journal} cannot be written: {error.strerror}.") from None
        study = optuna.create_study(
            storage=storage,
            study_name="search",
            direction="maximize" if higher_is_better(self.monitor) else "minimize",
            pruner=optuna.pruners.PercentilePruner(60, STARTUP_TRIALS, n_min_trials=3),
            load_if_exists=True,
        )
        ours = [trial for trial in study.trials if trial.user_attrs.get("worker") == self.sweep.worker]
        if ours and not run.resume:
            raise InputError(f"{self.folder} holds a search. Choose another out, or set resume=true or overwrite=true.")
        wanted = identity(self.dataset.fingerprint(), self.config)
        if study.user_attrs.get("identity", wanted) != wanted:
            raise InputError(f"The search in {self.folder} had other data or settings. Repeat them, or change out.")
        study.set_user_attr("identity", wanted)
        for trial in ours:
            if trial.state == TrialState.RUNNING:  # it was killed
                study.tell(trial.number, state=TrialState.FAIL)
        seed = (run.seed + 1000 * self.sweep.worker + len(ours)) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=STARTUP_TRIALS, seed=seed)
        return study

    def _trial(self, trial: optuna.Trial) -> float:
        """Run one trial. The first uses the defaults, so a search never ends worse than no search."""
        trial.set_user_attr("worker", self.sweep.worker)
        earlier = trial.study.get_trials(False, (*ENDED, TrialState.RUNNING))
        is_first = all(other.number >= trial.number for other in earlier)
        settings = {} if is_first else rounded(suggested(trial, self.space))
        config = copy.deepcopy(self.config)
        config["model"] |= settings
        config |= {"out": str(self.folder / str(trial.number)), "refit": False, "resume": False, "overwrite": True}
        run_config = composed.run_config(config)
        tried = " ".join(f"{name}={value}" for name, value in settings.items()) or "the defaults"
        try:
            recommender = train(
                run_config, self.dataset, self.split, TrialFolder(run_config, config, Pruning(trial, self.monitor))
            )
        except (Diverged, TooLarge, optuna.TrialPruned) as error:
            log.info(f"Trial {trial.number}, with {tried}: {error}")
            raise optuna.TrialPruned from None
        value = recommender.metrics["val"][self.monitor]
        others = [other.values[0] for other in trial.study.get_trials(False, (TrialState.COMPLETE,))]
        is_best = value == (max if higher_is_better(self.monitor) else min)([value, *others])
        log.info(f"Trial {trial.number}: {self.monitor} {value:.4f}{', the best yet,' * is_best} with {tried}")
        return value

    def _conclude(self, study: optuna.Study) -> float:
        if not study.get_trials(False, (TrialState.COMPLETE,)):
            raise InputError(f"No trial in {self.folder} has ended with a model. Their reasons are above.")
        best = study.best_trial
        chosen = [f"model.{name}={value}" for name, value in rounded(best.params).items()]
        print(f"\nTrial {best.number} is the best, with {self.monitor} {best.value:.4f} on validation. To train it:")
        print(shlex.join(["penchant", "train", *self.overrides, *chosen]))
        return study.best_value
