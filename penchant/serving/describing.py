"""`update(items=, users=)`: what fresh item and user tables change in a model's data."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.data.tensors import to_tensors
from penchant.datamodules.reading.item_table import read_items
from penchant.errors import InputError, counted
from penchant.models import Ensemble, Model
from penchant.serving.catalog import Catalog

log = logging.getLogger(__name__)


class Tables(NamedTuple):
    items: Any
    users: Any


def described(
    data: Interactions, users: Ids, items: Ids, tables: Tables, reading: DataSettings
) -> tuple[Interactions, Ids, Ids]:
    """The data and its ids, with the tables' titles, columns and features.

    `data` is on the CPU, and its metadata may cover only its first users and items. If it has features, those whom
    only the tables list are added, with no rows.
    """
    metadata, user_features = data.metadata.padded(len(items)), data.user_features
    if tables.items is not None:
        table, features = read_items(tables.items, reading, is_later=True), metadata.sparse_features
        if features:
            features, items = features.with_table(table, items)
        elif unknown := int((items.find(table.ids.values) < 0).sum()):
            log.info(f"Left out {counted(unknown, 'item')} with no rows, which this model cannot score from features.")
        metadata = metadata.padded(len(items))
        catalog = Catalog(items, metadata.titles, lambda: metadata.columns).with_table(table, keep_missing=True)
        metadata = replace(metadata, titles=catalog.titles, columns=catalog.columns, sparse_features=features)
    if tables.users is not None:
        if user_features is None:
            raise InputError("This model has learnt nothing from users' attributes. Train it with data.users.")
        user_features, users = user_features.with_table(read_items(tables.users, reading, "user", is_later=True), users)
    data = replace(
        data,
        seen=data.seen.padded(len(users)),
        item_count=len(items),
        metadata=metadata,
        unlabeled=data.unlabeled and data.unlabeled.padded(len(users)),
        user_features=user_features and user_features.padded(len(users)),
    )
    return data, users, items


def has_same_features(old: Interactions, new: Interactions) -> bool:
    before, after = to_tensors(old), to_tensors(new)
    return all(before[name].equal(after[name]) for name in before)


def with_features(old: Model, data: Interactions) -> Model:
    """The same model, with no training, for data whose features have changed or that has more users and items."""
    if isinstance(old, Ensemble):
        return old.with_members([with_features(member, data) for member in old.listed])
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        model = old.unattached().attach(data).place(old.device).eval()
        model.warm_start(old)
    return model
