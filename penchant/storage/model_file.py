"""From a trained module to the arrays of a model file, and back."""

from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import torch
from numpy import ndarray
from torch import Tensor

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.data.tensors import from_tensors, to_tensors
from penchant.errors import InputError
from penchant.kernels import moved
from penchant.models import Model
from penchant.models.base.lifecycle import restored
from penchant.models.base.ranker import Ranker
from penchant.storage.serving_arrays import serving_arrays
from penchant.storage.stored import VERSION, Stored, blamed_on, packed


class Contents(NamedTuple):
    """A model file with its module restored."""

    model: Model
    users: Ids
    items: Ids  # a forgotten item's id is null
    metrics: dict[str, Any]
    reading: DataSettings  # how the training data was read, and so how more of it will be
    updates: tuple[str, ...] = ()  # a digest of each table that `update` has taken


def contents_of(model: Model) -> Contents:
    """With a copy of a model that a `Trainer` has fitted, so that more training does not change it."""
    if model.source is None:
        raise InputError("This model has no data yet. Fit it with a Trainer and one of penchant.datamodules.")
    data, trainer = model.data, model._trainer
    epochs = trainer.current_epoch if trainer else min(model.default_epochs, model.max_epochs)
    metrics = {
        "model": model.name,
        "data": {"users": data.user_count, "items": data.item_count, "interactions": len(data)},
        "epochs": model.epochs_trained or epochs,
        "settings": model.settings.model_dump(mode="json"),
    }
    weights = {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
    copy = restored(type(model), moved(data, "cpu"), dict(model.settings), weights)
    return Contents(copy, model.source.users, model.source.items, metrics, model.source.reading)


def to_stored(contents: Contents, ranker: Ranker) -> Stored:
    """The arrays share the memory of a module that is on the CPU."""
    model, metadata = contents.model, contents.model.data.metadata
    weights = {f"weights.{name}": tensor for name, tensor in model.state_dict().items()}
    serving, derived = serving_arrays(ranker, weights)
    arrays = {name: _as_array(tensor) for name, tensor in (weights | to_tensors(model.data) | derived).items()}
    texts = {"ids.users": contents.users.values, "ids.items": contents.items.values, "facts.titles": metadata.titles}
    arrays |= {name: packed(pa.table({"values": values})) for name, values in texts.items() if values is not None}
    arrays |= {} if metadata.columns is None else {"facts.columns": packed(metadata.columns)}
    about = {
        "version": VERSION,
        "model": model.name,
        "settings": model.settings.model_dump(mode="json"),
        "reading": contents.reading.model_dump(),
        "feature_names": metadata.feature_names,
        "metrics": contents.metrics,
        "updates": contents.updates,
        "serving": serving,
    }
    return Stored(about, arrays)


def _as_array(tensor: Tensor) -> ndarray:
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).contiguous().numpy(force=True)


def from_stored(stored: Stored) -> Contents:
    """The module is looked up by name, and shares the arrays' memory."""
    with blamed_on(stored.file):
        if (name := stored.about["model"]) not in Model.registry:
            raise InputError(f"{stored.file} holds a model named {name}. Import its module first, or use --plugin.")
        kind, shape, reading = Model.registry[name], (len(stored.users), len(stored.items)), stored.reading
        tensors = {key: torch.from_numpy(array) for key, array in stored.arrays.items()}
        weights = {key.removeprefix("weights."): each for key, each in tensors.items() if key.startswith("weights.")}
        data = from_tensors(tensors, shape, reading.min_value, stored.titles, stored.about["feature_names"])
        data = replace(data.read_as(reading), metadata=replace(data.metadata, columns=stored.columns))
        model = restored(kind, data, stored.settings, weights)
        updates = tuple(stored.about.get("updates", ()))
        return Contents(model, stored.users, stored.items, stored.metrics, reading, updates)
