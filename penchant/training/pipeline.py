"""A training run: fit and stop on validation, test beside a baseline, and refit on every row."""

import logging
from time import perf_counter
from typing import Any

from penchant.datamodules.data import holdout
from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError
from penchant.models import Ensemble
from penchant.serving.recommender import Recommender
from penchant.storage.model_file import Contents
from penchant.training import testing
from penchant.training.blending import Blending
from penchant.training.config import RunConfig
from penchant.training.data_summary import summarize
from penchant.training.fitting import Outputs, Watcher
from penchant.training.learner import Learner

log = logging.getLogger(__name__)


def train(
    config: RunConfig, dataset: Dataset, split: holdout.Split | None, watch: Watcher = lambda _: Outputs()
) -> Recommender:
    """With no split, the model just trains on every row."""
    started, model = perf_counter(), None
    metrics: dict[str, Any] = {"model": config.name, "data": summarize(dataset, split)}
    learner = Blending(config, dataset, watch) if issubclass(config.model, Ensemble) else Learner(config, watch)
    if split and split.method == "users":
        testing.require_fold_in(config.model)
    validation = split and testing.evaluator_for(split.val, split.train, dataset.feedback, config.device, final=False)
    if split and validation:
        model, figures = learner.validate(_trainable(split.train, dataset), split.val, validation, "train")
        metrics |= {"split": split.method, "val": figures}
        if split.test:
            metrics |= learner.test(model, split.test)

    if model is None or config.run.refit:
        stage, model = "refit" if model else "train", None  # frees the first model
        model = learner.fit(_trainable(dataset.everything(), dataset), stage)
    if not validation and config.run.epochs is None and model.max_epochs > 1:
        reason = "data.split=none" if dataset.split_method == "none" else "too few rows to validate on"
        log.warning(f"Trained for the default {learner.epochs} epochs on all rows: {reason}.")
    if dataset.test:
        held_out = holdout.test_file(
            dataset, model.data if config.run.refit or not validation else dataset.everything()
        )
        metrics |= learner.test(model, held_out)
    metrics |= learner.summary() | {
        "settings": model.settings.model_dump(mode="json"),
        "seconds": round(perf_counter() - started, 3),
    }
    contents = Contents(model, dataset.users, dataset.items, metrics, dataset.settings.without_sources())
    return Recommender(contents, config.run.threads)


def _trainable(data: Interactions, dataset: Dataset) -> Interactions:
    if dataset.feedback == "implicit" and not len(data.positives.indices):
        bound = "above 0" if data.min_value is None else f"above 0 and at least data.min_value={data.min_value:g}"
        raise InputError(f"{dataset.label} has no likes to train on: no value is {bound}.")
    return data
