"""`forget`: a model without some users or items. The original is never changed."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy import ndarray

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError, counted
from penchant.models.base.lifecycle import for_users
from penchant.serving.arguments import as_list
from penchant.serving.served import ServedModel
from penchant.serving.updating import revised_metrics
from penchant.storage.model_file import Contents

log = logging.getLogger(__name__)


def without(served: ServedModel, users: Any, items: Any) -> Contents:
    """A forgotten item keeps its place, since other items' weights may refer to it, but its id becomes null."""
    contents, model = served.contents, served.contents.model
    gone_users, gone_items = _numbers(served, *(as_list(() if ids is None else ids) for ids in (users, items)))
    remaining = np.delete(np.arange(len(contents.users)), gone_users)
    kept = torch.from_numpy(remaining).to(model.device)
    data, item_ids = model.data.of_users(kept), contents.items
    if len(gone_items):
        places = np.arange(len(item_ids))
        blanked = pa.array(places, mask=np.isin(places, gone_items))  # taking a null position gives a null
        data, item_ids = _without_items(data, blanked), Ids(item_ids.values.take(blanked))
    if not len(data):
        raise InputError("That would leave no rows. Delete the model instead.")
    return contents._replace(
        model=for_users(model, data, kept),
        users=Ids(contents.users.values.take(remaining)),
        items=item_ids,
        metrics=revised_metrics(contents.metrics, data, item_ids),
    )


def _numbers(served: ServedModel, users: Any, items: Any) -> tuple[ndarray, ndarray]:
    if not (len(users) or len(items)):
        raise InputError("Say which users or items to forget.")
    user_numbers, (found, item_numbers) = served.users.find(users), served.catalog.matching(items)
    for position in np.flatnonzero(np.bincount(found) > 1):
        served.catalog.number(items[position])  # refuses a title that several items have
    unknown = [f"user {users[n]}" for n in np.flatnonzero(user_numbers < 0)]
    unknown += [f"item {items[n]}" for n in np.delete(np.arange(len(items)), found)]
    if len(unknown) == len(users) + len(items):
        raise InputError(f"The model has no {unknown[0]}, so nothing was forgotten.")
    if unknown:
        listed = ", ".join(unknown[:10]) + ", ..." * (len(unknown) > 10)
        log.warning(f"Skipped {counted(len(unknown), 'id')} that the model does not have: {listed}.")
    return user_numbers[user_numbers >= 0], item_numbers


def _without_items(data: Interactions, blanked: pa.Array) -> Interactions:
    """`blanked` holds each item's number, or null for one to forget."""
    stays = torch.tensor(blanked.is_valid().to_numpy(zero_copy_only=False), device=data.values.device)
    entries, metadata = stays[data.seen.indices], data.metadata
    texts = {name: getattr(metadata, name) for name in ("titles", "columns")}
    metadata = replace(metadata, sparse_features=metadata.sparse_features and metadata.sparse_features.only(stays))
    return replace(
        data.where(entries),
        unlabeled=data.unlabeled and data.unlabeled.where(stays[data.unlabeled.indices]),
        metadata=replace(metadata, **{name: each.take(blanked) for name, each in texts.items() if each is not None}),
    )
