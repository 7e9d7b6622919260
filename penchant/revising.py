"""A model with more rows, or with fewer users. The original is never changed."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from penchant.datamodules.dataset import renumber
from penchant.datamodules.ids import Ids
from penchant.datamodules.interactions import Interactions
from penchant.datamodules.reading.queries import read_more
from penchant.datamodules.rows import Rows
from penchant.datamodules.sorting import by_pair
from penchant.errors import InputError
from penchant.fitting import Outputs, fit_model
from penchant.kernels import moved
from penchant.model_file import Contents
from penchant.models import Ensemble, Model
from penchant.models.lifecycle import folded_in, for_users
from penchant.recipe import Recipe

log = logging.getLogger(__name__)


def newcomers(contents: Contents, history: Any) -> tuple[Model, Ids]:
    """A model of just the users in `history`, fitted to it. Items that the model does not know are left out."""
    model, reading = contents.model, contents.reading
    read = read_more(history, reading, model.feedback)
    rows = read.rows.renumbered(np.arange(len(read.users), dtype=np.int32), contents.items.find(read.items.values))
    if (unknown := rows.items < 0).any():
        log.warning(f"Left out of the history: {int(unknown.sum()):,} rows with items that the model does not know.")
    rows = _with_times(by_pair(replace(rows, others=None)[~unknown].columns), model)
    shape = len(read.users), len(contents.items)
    data = Interactions.from_rows(rows, shape, reading.duplicate_rule(model.feedback), reading.min_value)
    return folded_in(model, data), read.users


def _with_times(rows: Rows, model: Model) -> Rows:
    """Rows with no time count as the latest."""
    if model.data.times is None or rows.times is not None:
        return rows
    return replace(rows, times=np.full(len(rows), float(model.data.times.max())))


def updated(contents: Contents, source: Any, epochs: int | None, seed: int) -> Contents:
    old, reading = contents.model, contents.reading
    if reading.format == "triples":
        raise InputError(
            "A model file does not keep given triples, so this model cannot be updated. Train bpr again on all of them."
        )
    if type(old).fold_in is Model.fold_in or isinstance(old, Ensemble):
        raise old.cannot("be updated")
    before, rule = moved(old.data, "cpu"), reading.duplicate_rule(old.feedback)
    added, users, items = renumber(read_more(source, reading, old.feedback), contents.users, contents.items)
    added = _with_times(added, old).merged(rule)
    data = Interactions.from_rows(before.rows().with_sorted(added), (len(users), len(items)), rule, reading.min_value)
    unlabeled = before.unlabeled and before.unlabeled.padded(len(users))
    data = replace(data, facts=before.facts.padded(len(items)), unlabeled=unlabeled)

    arrivals = added[(added.users >= len(contents.users)) & (added.items < len(contents.items))]
    shape = len(users) - len(contents.users), len(contents.items)
    first_rows = Interactions.from_rows(
        replace(arrivals, users=arrivals.users - len(contents.users)), shape, rule, reading.min_value
    )
    fresh = folded_in(old, first_rows) if len(arrivals) else None

    def start(model: Model) -> None:
        model.warm_start(old)
        if fresh is not None:
            for name in model.user_tables:
                model.get_parameter(name).data[len(contents.users) :] = fresh.get_parameter(name).data

    run = {
        "seed": seed,
        "epochs": epochs or max(int(contents.metrics["epochs"] * old.update_share), 1),
        "trainer": {"accelerator": old.device.type},
    }
    recipe = Recipe.from_keywords(type(old), old.settings.model_dump(), **run)
    model, _ = fit_model(recipe, data, recipe.run.epochs, None, Outputs(), start)
    return Contents(model, users, items, _recounted(contents.metrics, data), reading)


def without(contents: Contents, users: list[Any]) -> Contents:
    model, numbers = contents.model, contents.users.find(users)
    if (numbers < 0).any():
        raise InputError(f"The model has no user {users[numbers.argmin()]}, so nobody was forgotten.")
    remaining = np.setdiff1d(np.arange(len(contents.users)), numbers)
    kept = torch.from_numpy(remaining).to(model.device)
    data = model.data.of_users(kept)
    if not len(data):
        raise InputError("That would leave no rows. Delete the model instead.")
    ids = Ids(contents.users.values.take(pa.array(remaining)))
    return Contents(
        for_users(model, data, kept), ids, contents.items, _recounted(contents.metrics, data), contents.reading
    )


def _recounted(metrics: dict[str, Any], data: Interactions) -> dict[str, Any]:
    """The accuracy figures were another model's, so they go."""
    counts = {"users": data.user_count, "items": data.item_count, "interactions": len(data)}
    return {name: metrics[name] for name in ("model", "settings", "epochs")} | {"data": counts}
