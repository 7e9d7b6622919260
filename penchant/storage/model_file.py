"""The model file: one safetensors file with all that serving needs. Loading it runs no code from it.

Tensors are `weights.*` (the module's state), `history.*` and `unlabeled.*` (the training rows), `ids.*` (Arrow
streams), and `facts.*` and `taxonomy.*` (from the item table).
The metadata key `penchant` holds JSON: the format version, the model's name and settings, and the metrics.
"""

import json
import os
from typing import Any, NamedTuple

import pyarrow as pa
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.data.tensors import from_tensors, to_tensors
from penchant.errors import InputError
from penchant.models import Model
from penchant.models.base.lifecycle import restored
from penchant.storage.atomic import replacing
from penchant.storage.stored import VERSION, Stored, locate, opened, packed


class Contents(NamedTuple):
    model: Model
    users: Ids
    items: Ids
    metrics: dict[str, Any]
    reading: DataSettings  # how the training data was read, and so how more of it will be


def _tensors(contents: Contents) -> dict[str, Tensor]:
    model = contents.model
    texts = {
        "ids.users": contents.users.values,
        "ids.items": contents.items.values,
        "facts.titles": model.data.metadata.titles,
    }
    return (
        {f"weights.{name}": tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
        | to_tensors(model.data)
        | {name: torch.from_numpy(packed(values)) for name, values in texts.items() if values is not None}
    )


def describe(contents: Contents) -> dict[str, Any]:
    data = contents.model.data
    times = "" if data.times is None else " and times"
    return {
        "format_version": VERSION,
        **{name: value for name, value in contents.metrics.items() if name != "breakdown"},
        "personal_data": f"{len(contents.users):,} users' ids and history: {len(data):,} items with values{times}",
        "tensors": {
            name: f"{str(each.dtype).removeprefix('torch.')} {list(each.shape)}"
            for name, each in _tensors(contents).items()
        },
    }


def write(path: str | os.PathLike, contents: Contents) -> None:
    model = contents.model
    about = {
        "version": VERSION,
        "model": model.name,
        "settings": model.settings.model_dump(),
        "reading": contents.reading.model_dump(),
        "feature_names": model.data.metadata.feature_names,
        "metrics": contents.metrics,
    }
    with replacing(locate(path)) as draft:
        try:
            save_file(_tensors(contents), draft, {"penchant": json.dumps(about)})
        except SafetensorError as error:
            raise OSError(error) from None


def read(path: str | os.PathLike) -> Contents:
    with opened(path, "torch") as stored:
        if (name := stored.about["model"]) not in Model.registry:
            raise InputError(f"{locate(path)} holds a model named {name}. Import its module first, or use --plugin.")
        kind, (users, items, titles) = Model.registry[name], stored.labels()
        weights = {key.removeprefix("weights."): stored[key] for key in stored.names if key.startswith("weights.")}
        data = _interactions(stored, len(users), len(items), titles)
        model = restored(kind, data, stored.settings, weights)
        return Contents(model, users, items, stored.about["metrics"], stored.reading)


def _interactions(stored: Stored, users: int, items: int, titles: pa.Array | None) -> Interactions:
    # Nothing may stay mapped, since the file can be replaced. The model copies its weights itself.
    read_elsewhere = "weights.", "ids.", "facts.titles"
    tensors = {name: stored[name].clone() for name in stored.names if not name.startswith(read_elsewhere)}
    return from_tensors(tensors, (users, items), stored.reading.min_value, titles, stored.about["feature_names"])
