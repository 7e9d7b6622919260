"""A training run: fit and stop on validation, test beside a baseline, and refit on every row."""

import logging
from time import perf_counter
from typing import Any

from penchant import examining
from penchant.datamodules import holdout
from penchant.datamodules.dataset import Dataset
from penchant.datamodules.interactions import Interactions
from penchant.errors import InputError
from penchant.fitting import Outputs, Watcher, fit_model
from penchant.model_file import Contents
from penchant.models.ranker import Ranker
from penchant.recipe import Recipe
from penchant.recommender import Recommender

log = logging.getLogger(__name__)


def train(
    recipe: Recipe, dataset: Dataset, split: holdout.Split | None, watch: Watcher = lambda _: Outputs()
) -> Recommender:
    """With no split, the model just trains on every row."""
    started, epochs = perf_counter(), recipe.run.epochs
    metrics: dict[str, Any] = {"model": recipe.name, "data": dataset.counts}
    model = None
    if split and split.method == "users":
        examining.require_fold_in(recipe.model)
    validation = split and examining.exam_on(split.val, split.train, dataset.feedback, recipe.device, final=False)
    if split and validation:
        model, epochs = fit_model(recipe, _trainable(split.train, dataset), epochs, validation, watch("train"))
        metrics |= {"split": split.method, "val": validation.measure(Ranker(model))}
        if split.test:
            metrics |= examining.test(model, split.test)

    if model is None or recipe.run.refit:
        stage, model = "refit" if model else "train", None  # frees the first model
        model, epochs = fit_model(recipe, _trainable(dataset.everything(), dataset), epochs, None, watch(stage))
    if not validation and recipe.run.epochs is None and model.max_epochs > 1:
        reason = "data.split=none" if dataset.split_method == "none" else "too few rows to validate on"
        log.warning(f"Trained for the default {epochs} epochs on all rows: {reason}.")
    if dataset.test:
        known = model.data if recipe.run.refit or not validation else dataset.everything()
        metrics |= examining.test(model, holdout.test_file(dataset, known))
    metrics |= {
        "settings": model.settings.model_dump(),
        "epochs": epochs,
        "seconds": round(perf_counter() - started, 3),
    }
    reading = dataset.settings.without_sources()
    return Recommender(Contents(model, dataset.users, dataset.items, metrics, reading), recipe.run.threads)


def _trainable(data: Interactions, dataset: Dataset) -> Interactions:
    if dataset.feedback == "implicit" and not len(data.likes.indices):
        bound = "above 0" if data.min_value is None else f"above 0 and at least data.min_value={data.min_value:g}"
        raise InputError(f"{dataset.label} has no likes to train on: no value is {bound}.")
    return data
