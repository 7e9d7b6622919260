"""A training run, from top to bottom: read, split, fit, test, refit and save."""

import logging
from time import perf_counter
from typing import Any, Protocol

from penchant.datamodules.data import holdout
from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.holdout import Split
from penchant.errors import InputError
from penchant.evaluation.held_out import evaluator_for
from penchant.models import Ensemble
from penchant.models.base.abilities import FoldIn
from penchant.serving.recommender import Recommender
from penchant.storage.model_file import Contents
from penchant.training.blending import Blending
from penchant.training.config import RunConfig
from penchant.training.data_summary import describe_data, summarize
from penchant.training.devices import explaining_gpu_memory
from penchant.training.fitting import Outputs
from penchant.training.global_state import deterministic_algorithms
from penchant.training.learner import Learner
from penchant.training.rescoring import rescore_on_cpu
from penchant.training.shared_reading import read_dataset, split_dataset, with_all_rows

log = logging.getLogger(__name__)


class Destination(Protocol):
    """Where a run's logs, checkpoints and results go, such as a `RunFolder`."""

    def begin(self, dataset: Dataset) -> None: ...

    def outputs(self, stage: str) -> Outputs: ...

    def finish(self, recommender: Recommender, groups: dict[str, list[float]] | None) -> None: ...


def read(config: RunConfig, hold_out: bool = True) -> tuple[Dataset, Split | None]:
    """Read and split the data, and log its summary. A search does this once for all its trials.

    Args:
        config: The run's settings.
        hold_out: Whether to split the data.

    Returns:
        The data, and its split, which is None if there is nothing to validate on.
    """
    if config.data.split == "users" and config.model.max_epochs and not isinstance(config.model, FoldIn):
        raise InputError(f"{config.name} cannot fit new users, as data.split=users needs. Try ials, or another split.")
    if config.data.split == "items" and isinstance(config.model, Ensemble):
        raise InputError("With data.split=items an ensemble would learn that only new items are chosen. Try ials.")
    dataset = read_dataset(config)
    split = split_dataset(config, dataset) if hold_out else None
    describe_data(dataset, split)
    return dataset, split


def train(config: RunConfig, dataset: Dataset, split: Split | None, out: Destination | None = None) -> Recommender:
    """Fit, test, refit and save a model.

    Args:
        config: The run's settings.
        dataset: The data, from `read`.
        split: Its parts. With None, the model just trains on every row.
        out: Where logs, checkpoints and results go. With None, nothing is written.

    Returns:
        The trained model, with its metrics.
    """
    with explaining_gpu_memory(), deterministic_algorithms(config.run.deterministic):
        return _train(config, dataset, split, out)


def _train(config: RunConfig, dataset: Dataset, split: Split | None, out: Destination | None) -> Recommender:
    if out:
        out.begin(dataset)
    started, model = perf_counter(), None
    watch = out.outputs if out else lambda stage: Outputs()
    learner = Blending(config, dataset, watch) if isinstance(config.model, Ensemble) else Learner(config, watch)
    evaluation = {"k": config.evaluation.k, "monitor": config.evaluation.monitor_for(dataset.feedback)}
    metrics: dict[str, Any] = {"model": config.name, "data": summarize(dataset, split), "eval": evaluation}
    metrics["fingerprints"] = fingerprints = dict[str, str]()

    # Fit on the training part, and stop on the validation part.
    validator = split and evaluator_for(
        split.val, split.train, dataset.feedback, config.device, config.evaluation, final=False
    )
    if split and validator:
        model, validation = learner.validate(holdout.trainable(split.train, dataset), split.val, validator, "train")
        rescore_on_cpu(model, split.val.rows)
        metrics |= {"split": split.method, "val": validation}
        fingerprints["val"] = split.val.fingerprint(dataset.feedback)

    # Test. The validation rows came earlier, so they join each user's history. A whole period is also trained on,
    # as by a nightly update: its new items would otherwise be known to the baseline and not to the model.
    if model and split and split.test:
        if split.method == "time" and dataset.feedback == "implicit":
            model = learner.updated(model, split.test.known)
        elif not split.test.by_fold_in:
            model = learner.with_history(model, split.test.known)
        metrics |= learner.test(model, split.test)
        fingerprints["test"] = split.test.fingerprint(dataset.feedback)

    # Refit on every row, with what validation chose.
    if model is None or config.run.refit:
        stage, model = "refit" if model else "train", None  # frees the first model
        everything = holdout.trainable(dataset.everything(), dataset)
        dataset.compact()
        model = learner.fit(everything, stage)
        rescore_on_cpu(model, model.data)
    if not validator and config.run.epochs is None and model.max_epochs > 1:
        reason = "data.split=none" if dataset.split_method == "none" else "too few rows to validate on"
        log.warning(f"Trained for {learner.epochs} epochs on all rows: {reason}.")

    # A test file was no part of any fit, so it tests the final model.
    has_every_row = config.run.refit or not validator
    if dataset.test and not has_every_row:
        model = learner.with_history(model, dataset.everything())
    model = with_all_rows(model, has_every_row)
    if dataset.test:
        metrics |= learner.test(model, held_out := holdout.test_file(dataset, model.data))
        fingerprints["test"] = held_out.fingerprint(dataset.feedback)

    # Save.
    groups = metrics.pop("groups", None)  # for the run folder alone
    metrics |= learner.summary() | {"settings": model.settings.model_dump(mode="json")}
    metrics["device"] = model.device.type
    metrics["seconds"] = round(perf_counter() - started, 3)
    contents = Contents(model, dataset.users, dataset.items, metrics, dataset.settings.without_sources())
    recommender = Recommender(contents, config.run.threads)
    if out:
        out.finish(recommender, groups)
    return recommender
