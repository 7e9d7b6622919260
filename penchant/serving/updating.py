"""`update`: a model with more rows, trained briefly from the old one. The original is never changed."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
import xxhash

from penchant.datamodules.data.dataset import renumber, with_pairs
from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading.queries import read_more
from penchant.datamodules.reading.result import Reading
from penchant.errors import InputError, counted
from penchant.kernels import moved
from penchant.models import Ensemble, Model
from penchant.models.base.abilities import FoldIn
from penchant.models.base.lifecycle import folded_in, for_users
from penchant.serving.describing import Tables, described, has_same_features, with_features
from penchant.serving.served import ServedModel
from penchant.storage.model_file import Contents
from penchant.training.config import RunConfig
from penchant.training.fitting import train_further, update_epochs
from penchant.training.global_state import thread_limit

log = logging.getLogger(__name__)


def updated(served: ServedModel, source: Any, tables: Tables, epochs: int | None, seed: int) -> Contents | None:
    """None if neither the rows nor the tables bring anything new."""
    contents, old, reading = served.contents, served.contents.model, served.reading
    if source is None and all(table is None for table in tables):
        raise InputError("Give new rows, a table of items or a table of users.")
    if source is not None and reading.format == "triples":
        raise InputError(
            "A model file does not keep given triples, so this model cannot be updated. Train bpr again on all of them."
        )
    if not isinstance(old, FoldIn):
        raise served.cannot("be updated")
    with thread_limit(served.threads):
        if source is None:
            return _with_tables(contents, tables)
        read = read_more(source, reading, old.feedback, may_be_empty=True, shape=(len(served.users), len(served.items)))
        if not len(read.rows):
            log.info(f"There are no rows in {read.label}.")
        elif (digest := _digest(read)) in contents.updates:
            log.info(f"An earlier update took the rows in {read.label}, so they are not counted again.")
        else:
            return _with_rows(contents, read, tables, epochs, seed)._replace(updates=(*contents.updates, digest))
        return _with_tables(contents, tables)


def _with_tables(contents: Contents, tables: Tables) -> Contents | None:
    old, before = contents.model, moved(contents.model.data, "cpu")
    data, users, items = described(before, contents.users, contents.items, tables, contents.reading)
    if not has_same_features(before, data):
        more = counted(len(items) - before.item_count, "item"), counted(len(users) - before.user_count, "user")
        log.info(f"Took the new features, and added {' and '.join(more)}.")
        metrics = revised_metrics(contents.metrics, data, items)
        return contents._replace(model=with_features(old, data), users=users, items=items, metrics=metrics)
    if (before.metadata.titles, before.metadata.columns) == (data.metadata.titles, data.metadata.columns):
        return None
    everyone = torch.arange(len(users), device=old.device)
    return contents._replace(model=for_users(old, moved(data, old.device), everyone))


def _digest(read: Reading) -> str:
    """The same for the same rows, whatever their order or the format of their file."""
    users, items = (
        np.array([xxhash.xxh3_64_intdigest(text.encode()) for text in ids.text.to_pylist()], np.uint64)
        for ids in (read.users, read.items)
    )
    columns = read.rows.columns | {"users": users[read.rows.users], "items": items[read.rows.items]}
    columns |= dict(enumerate(columns.pop("contexts", np.empty((0, 0))).T))  # type: ignore[arg-type]
    rows = pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy()
    return xxhash.xxh3_128_hexdigest(np.sort(rows).data)


def _with_rows(contents: Contents, read: Reading, tables: Tables, epochs: int | None, seed: int) -> Contents:
    old, reading = contents.model, contents.reading
    before, rule = moved(old.data, "cpu"), reading.duplicate_rule(old.feedback)
    if old.feedback == "ratings":
        _refuse_other_scale(read, before.values)
    added, users, items = renumber(read, contents.users, contents.items)
    added = _with_times(added, before, reading)
    added = replace(added, values=np.ones(len(added), np.float32)) if added.values is None else added
    if before.contexts is not None and added.contexts is None:
        added = replace(added, contexts=np.full((len(added), before.contexts.shape[1]), -1, np.int32))
    rows, shape = before.event_rows().with_sorted(added), (len(users), len(items))
    data = Interactions.from_rows(rows, shape, rule, reading.min_value).read_as(reading)
    unlabeled = with_pairs(before.unlabeled, read.unrated, users, items)
    data = replace(data, metadata=before.metadata, unlabeled=unlabeled, user_features=before.user_features)
    data, users, items = described(data, users, items, tables, reading)
    log.info(_changes(len(read.rows), before, data))

    arrivals = added[(added.users >= len(contents.users)) & (added.items < len(contents.items))]
    shape = len(users) - len(contents.users), len(contents.items)
    first_rows = Interactions.from_rows(
        replace(arrivals, users=arrivals.users - len(contents.users)), shape, rule, reading.min_value
    )
    if isinstance(old, Ensemble):
        trained = contents.metrics.get("member_epochs", {}).values() or [contents.metrics["epochs"]] * len(old.listed)
        members = [
            _trained_on(data, each, first_rows, epochs, count, seed)
            for each, count in zip(old.listed, trained, strict=True)
        ]
        model: Model = old.with_members(members)
    else:
        model = _trained_on(data, old, first_rows, epochs, contents.metrics["epochs"], seed)
    return Contents(model, users, items, revised_metrics(contents.metrics, data, items), reading)


def _trained_on(
    data: Interactions, old: Model, first_rows: Interactions, epochs: int | None, first_epochs: int, seed: int
) -> Model:
    """Starts from the old weights, with the new users fitted to their `first_rows`."""
    fresh = folded_in(old, first_rows) if len(first_rows) and old.user_tables else None
    epochs = epochs or update_epochs(old, first_epochs)
    run = {"seed": seed, "epochs": epochs, "trainer": {"accelerator": old.device.type}}
    config = RunConfig.from_keywords(type(old), old.settings.model_dump(), **run)
    return train_further(config, config.datamodule.with_parts(data), old, epochs, fresh)


def _with_times(rows: Rows, before: Interactions, reading: DataSettings) -> Rows:
    """Rows with no time count as the latest. Positions in a sequence go on from each user's last."""
    if before.times is None or (rows.times is not None and reading.calendar):
        return rows
    if reading.calendar:
        return replace(rows, times=np.full(len(rows), float(before.times.max())))
    lengths = np.zeros(max(before.user_count, rows.users.max() + 1))
    np.maximum.at(lengths, before.seen.rows.numpy(), before.times.numpy() + 1)
    return replace(rows, times=lengths[rows.users] + rows.times)


def _refuse_other_scale(read: Reading, trained: torch.Tensor) -> None:
    """A rating of 45 for 4.5 would move every score of its item."""
    (low, high), values = map(float, trained.aminmax()), read.rows.values
    if values is not None and (odd := np.abs(values) > 3 * max(-low, high, 1)).any():
        where = read.where(int(odd.argmax()))
        raise InputError(
            f"{where}: the rating {values[odd.argmax()]:g} is far outside the model's {low:g} to {high:g}. "
            "Correct it, or train again for a new scale."
        )


def _changes(rows: int, before: Interactions, after: Interactions) -> str:
    pairs, titles = len(after) - len(before), after.metadata.titles
    news = {"user": after.user_count - before.user_count, "item": after.item_count - before.item_count, "pair": pairs}
    line = f"Read {counted(rows, 'row')}: {', '.join(counted(count, f'new {noun}') for noun, count in news.items())}"
    line += f", and {counted(rows - pairs, 'repeat')} merged."
    if titles is not None and (untitled := titles[before.item_count :].null_count):
        line += f" An item table, as --items, would give a title to {counted(untitled, 'new item')}."
    return line


def revised_metrics(metrics: dict[str, Any], data: Interactions, items: Ids) -> dict[str, Any]:
    """The accuracy was measured on the model as it was first trained, so it moves under `original_model`."""
    kept = {name: metrics[name] for name in ("model", "settings", "epochs", "member_epochs", "eval") if name in metrics}
    counts = {"users": data.user_count, "items": len(items) - items.values.null_count, "interactions": len(data)}
    original = {name: value for name, value in metrics.items() if name not in (*kept, "breakdown")}
    return kept | {"data": counts, "original_model": metrics.get("original_model", original)}
