"""A model with more rows, or with fewer users. The original is never changed."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from penchant.datamodules.data.dataset import read_items, renumber
from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.items import ItemMetadata
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.data.sorting import by_pair
from penchant.datamodules.reading.queries import read_more
from penchant.datamodules.reading.result import Reading
from penchant.errors import InputError, counted
from penchant.kernels import moved
from penchant.models import Ensemble, Model
from penchant.models.base.abilities import FoldIn, cannot
from penchant.models.base.lifecycle import folded_in, for_users
from penchant.storage.model_file import Contents
from penchant.training.config import RunConfig
from penchant.training.fitting import Outputs, fit_model

log = logging.getLogger(__name__)


def new_users(contents: Contents, history: Any) -> tuple[Model, Ids]:
    """A model of just the users in `history`, fitted to it. Items that the model does not know are left out."""
    model, reading = contents.model, contents.reading
    read = read_more(history, reading, model.feedback)
    rows = read.rows.renumbered(np.arange(len(read.users), dtype=np.int32), contents.items.find(read.items.values))
    if (unknown := rows.items < 0).any():
        log.warning(
            f"Left out of the history: {counted(int(unknown.sum()), 'row')} whose item id the model does not know."
        )
    rows = _with_times(by_pair(replace(rows, others=None)[~unknown].columns), model)
    shape = len(read.users), len(contents.items)
    data = Interactions.from_rows(rows, shape, reading.duplicate_rule(model.feedback), reading.min_value)
    return folded_in(model, data), read.users


def _with_times(rows: Rows, model: Model) -> Rows:
    """Rows with no time count as the latest."""
    if model.data.times is None or rows.times is not None:
        return rows
    return replace(rows, times=np.full(len(rows), float(model.data.times.max())))


def updated(contents: Contents, source: Any, item_table: Any, epochs: int | None, seed: int) -> Contents:
    old, reading = contents.model, contents.reading
    if reading.format == "triples":
        raise InputError(
            "A model file does not keep given triples, so this model cannot be updated. Train bpr again on all of them."
        )
    if not isinstance(old, FoldIn) or isinstance(old, Ensemble):
        raise cannot(old.feedback, "be updated")
    before, rule = moved(old.data, "cpu"), reading.duplicate_rule(old.feedback)
    read = read_more(source, reading, old.feedback)
    if old.feedback == "ratings":
        _refuse_other_scale(read, before.values)
    added, users, items = renumber(read, contents.users, contents.items)
    added = _with_times(added, old).merged(rule, reading.min_value)
    data = Interactions.from_rows(before.rows().with_sorted(added), (len(users), len(items)), rule, reading.min_value)
    unlabeled = before.unlabeled and before.unlabeled.padded(len(users))
    data = replace(data, metadata=_metadata(before.metadata, items, item_table, reading), unlabeled=unlabeled)
    log.info(_changes(len(read.rows), before, data))

    arrivals = added[(added.users >= len(contents.users)) & (added.items < len(contents.items))]
    shape = len(users) - len(contents.users), len(contents.items)
    first_rows = Interactions.from_rows(
        replace(arrivals, users=arrivals.users - len(contents.users)), shape, rule, reading.min_value
    )
    fresh = folded_in(old, first_rows) if len(arrivals) else None

    def start(model: Model) -> None:
        model.warm_start(old)
        model.is_warm_started = True
        if fresh is not None:
            for name in model.user_tables:
                model.get_parameter(name).data[len(contents.users) :] = fresh.get_parameter(name).data

    run = {
        "seed": seed,
        "epochs": epochs or max(int(contents.metrics["epochs"] * old.update_share), 1),
        "trainer": {"accelerator": old.device.type},
    }
    run_config = RunConfig.from_keywords(type(old), old.settings.model_dump(), **run)
    model, _ = fit_model(run_config, run_config.datamodule.with_parts(data), run_config.run.epochs, Outputs(), start)
    return Contents(model, users, items, _recounted(contents.metrics, data), reading)


def _refuse_other_scale(read: Reading, trained: torch.Tensor) -> None:
    """A rating of 45 for 4.5 would move every score of its item."""
    (low, high), values = map(float, trained.aminmax()), read.rows.values
    if values is not None and (odd := np.abs(values) > 3 * max(-low, high, 1)).any():
        where = read.where(int(odd.argmax()))
        raise InputError(
            f"{where}: the rating {values[odd.argmax()]:g} is far outside the model's {low:g} to {high:g}. "
            "Correct it, or train again for a new scale."
        )


def _metadata(metadata: ItemMetadata, items: Ids, item_table: Any, reading: DataSettings) -> ItemMetadata:
    metadata = metadata.padded(len(items))
    if item_table is None:
        return metadata
    table = read_items(item_table, reading)
    if (titles := table.metadata(items, False, False).titles) is None or titles.null_count == len(titles):
        raise InputError(f"{table.label} has no title for any of the model's items. Give a table of ids and titles.")
    return replace(metadata, titles=titles if metadata.titles is None else pc.coalesce(titles, metadata.titles))


def _changes(rows: int, before: Interactions, after: Interactions) -> str:
    pairs, titles = len(after) - len(before), after.metadata.titles
    news = {"user": after.user_count - before.user_count, "item": after.item_count - before.item_count, "pair": pairs}
    line = f"Read {counted(rows, 'row')}: {', '.join(counted(count, f'new {noun}') for noun, count in news.items())}"
    line += f", and {counted(rows - pairs, 'repeat')} merged."
    if titles is not None and (untitled := titles[before.item_count :].null_count):
        line += f" An item table, as --items, would give a title to {counted(untitled, 'new item')}."
    return line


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
