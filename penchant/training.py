"""A training run: fit and stop on validation, test beside a baseline, and refit on every row."""

import logging
from time import perf_counter
from typing import Any

from penchant.datamodules.dataset import Dataset, HeldOut, Split
from penchant.datamodules.interactions import Interactions
from penchant.errors import InputError
from penchant.evaluation.exam import Exam
from penchant.evaluation.ranking import RankingExam
from penchant.fitting import Outputs, Watcher, fit_model
from penchant.models import Model, Popular
from penchant.models.ranker import Ranker
from penchant.recipe import Recipe
from penchant.recommender import Recommender

log = logging.getLogger(__name__)


def train(recipe: Recipe, dataset: Dataset, split: Split | None, watch: Watcher = lambda _: Outputs()) -> Recommender:
    """With no split, the model just trains on every row."""
    started, epochs = perf_counter(), recipe.run.epochs
    metrics: dict[str, Any] = {"model": recipe.name, "data": dataset.counts}
    model = None
    validation = split and _exam(split.val, split.train, final=False)
    if split and validation:
        model, epochs = fit_model(recipe, _with_likes(split.train, dataset), epochs, validation, watch("train"))
        metrics |= {"split": split.method, "val": validation.measure(Ranker(model))}
        if split.test:
            metrics |= _test(model, split.test)
    elif epochs is None and recipe.model.max_epochs:
        reason = "data.split=none" if dataset.split_method == "none" else "too few rows to validate on"
        log.warning(f"Training for the default {recipe.model.default_epochs} epochs on all rows: {reason}.")

    if model is None or recipe.run.refit:
        stage, model = "refit" if model else "train", None  # frees the first model
        model, epochs = fit_model(recipe, _with_likes(dataset.everything(), dataset), epochs, None, watch(stage))
    if dataset.settings.test_path is not None:
        known = model.data if recipe.run.refit or not validation else dataset.everything()
        metrics |= _test(model, dataset.test_file(known))
    metrics |= {
        "settings": model.settings.model_dump(),
        "epochs": epochs,
        "seconds": round(perf_counter() - started, 3),
    }
    return Recommender(model, dataset.users, dataset.items, metrics, threads=recipe.run.threads)


def _with_likes(data: Interactions, dataset: Dataset) -> Interactions:
    if not len(data.likes.indices):
        bound = "above 0" if data.min_value is None else f"above 0 and at least data.min_value={data.min_value:g}"
        raise InputError(f"{dataset.label} has no likes to train on: no value is {bound}.")
    return data


def _exam(held_out: HeldOut, trained_on: Interactions, final: bool) -> Exam | None:
    rows = held_out.rows
    values, trained = rows.values[rows.is_like(rows.values)], trained_on.seen.counts > 0
    exam = RankingExam(rows.likes, values, held_out.known.seen, trained, trained_on.item_count, final, rows.triples)
    return exam if len(exam.users) else None


def _test(model: Model, held_out: HeldOut) -> dict[str, Any]:
    exam = _exam(held_out, model.data, final=True)
    if exam is None:
        log.warning("There are no test metrics: no test row is a new like by a user who has training rows.")
        return {}
    baseline = Popular(model.data, Popular.Settings())
    test = exam.measure(Ranker(model)) | {"repeats_dropped": held_out.repeats}
    return {"test": test, "baseline": exam.measure(Ranker(baseline))}
