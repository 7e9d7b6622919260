"""The model file: one safetensors file with all that serving needs. Loading it runs no code from it.

Tensors are `weights.*` (the module's state), `history.*` and `unlabeled.*` (the training rows), `ids.*` (Arrow
streams), and `facts.*` and `taxonomy.*` (from the item table).
The metadata key `penchant` holds JSON: the format version, the model's name and settings, and the metrics.
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from penchant.atomic import replacing
from penchant.datamodules.ids import Ids
from penchant.datamodules.interactions import Interactions
from penchant.datamodules.items import ItemFacts, Taxonomy
from penchant.datamodules.settings import DataSettings
from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.models import Model
from penchant.models.lifecycle import restored
from penchant.recipe import defaults

VERSION = 2
FILE_NAME = "model.safetensors"
ADDED_SETTINGS = {"ials": {"popularity_damping": 0}}  # since version 1, with the values that those files imply


class Contents(NamedTuple):
    model: Model
    users: Ids
    items: Ids
    metrics: dict[str, Any]
    reading: DataSettings  # how the training data was read, and so how more of it will be


def _tensors(contents: Contents) -> dict[str, Tensor]:
    model, data = contents.model, contents.model.data
    facts, taxonomy = data.facts, data.facts.taxonomy
    groups: dict[str, dict[str, Any]] = {
        "weights": model.state_dict(),
        "history": {**data.seen._asdict(), "values": data.values, "times": data.times},
        "unlabeled": data.unlabeled._asdict() if data.unlabeled else {},
        "ids": {"users": _pack(contents.users.values), "items": _pack(contents.items.values)},
        "facts": {"titles": None if facts.titles is None else _pack(facts.titles), "features": facts.features},
        "taxonomy": {**taxonomy.nodes._asdict(), "node_items": taxonomy.node_items, "levels": taxonomy.levels}
        if taxonomy
        else {},
    }
    return {
        f"{group}.{name}": tensor.cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
        if tensor is not None
    }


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


def locate(path: str | os.PathLike) -> Path:
    """A folder stands for the model file in it."""
    path = Path(path).expanduser()
    return path / FILE_NAME if path.is_dir() else path


def write(path: str | os.PathLike, contents: Contents) -> None:
    model = contents.model
    about = {
        "version": VERSION,
        "model": model.name,
        "settings": model.settings.model_dump(),
        "reading": contents.reading.model_dump(),
        "feature_names": model.data.facts.feature_names,
        "metrics": contents.metrics,
    }
    with replacing(locate(path)) as draft:
        try:
            save_file(_tensors(contents), draft, {"penchant": json.dumps(about)})
        except SafetensorError as error:
            raise OSError(error) from None


def read(path: str | os.PathLike) -> Contents:
    path = locate(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a model file, or the folder of a finished run.")
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})["penchant"])
            if about["version"] > VERSION:
                raise InputError(
                    f"{path} has format version {about['version']}, but this Penchant reads up to {VERSION}. Upgrade."
                )
            if about["model"] not in Model.registry:
                raise InputError(
                    f"{path} holds a model named {about['model']}. Import its module first, or use --plugin."
                )
            mapped = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            # Nothing may stay mapped, since the file can be replaced. The model copies its weights itself.
            return _assemble(
                about, {name: each if name.startswith("weights.") else each.clone() for name, each in mapped.items()}
            )
    except InputError:
        raise
    except (SafetensorError, OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole Penchant model file ({error}).") from None


def _assemble(about: dict[str, Any], tensors: dict[str, Tensor]) -> Contents:
    def sparse(group: str, rows: int, columns: int) -> Sparse:
        matrix = Sparse(tensors[f"{group}.indptr"], tensors[f"{group}.indices"])
        matrix.check(rows, columns)
        return matrix

    users, items = Ids(_unpack(tensors["ids.users"])), Ids(_unpack(tensors["ids.items"]))
    reading = DataSettings.model_validate(defaults("data/default") | about["reading"]).without_sources()
    taxonomy = None
    if (node_items := tensors.get("taxonomy.node_items")) is not None:
        taxonomy = Taxonomy(sparse("taxonomy", len(items), len(node_items)), node_items, tensors["taxonomy.levels"])
    titles = _unpack(tensors["facts.titles"]) if "facts.titles" in tensors else None
    data = Interactions(
        sparse("history", len(users), len(items)),
        tensors["history.values"],
        tensors.get("history.times"),
        len(items),
        reading.min_value,
        facts=ItemFacts(titles, tensors.get("facts.features"), tuple(about["feature_names"]), taxonomy),
        unlabeled=sparse("unlabeled", len(users), len(items)) if "unlabeled.indptr" in tensors else None,
    )
    kind = Model.registry[about["model"]]
    weights = {name.removeprefix("weights."): tensor for name, tensor in tensors.items() if name.startswith("weights.")}
    return Contents(
        restored(
            kind, data, kind.Settings.model_validate(ADDED_SETTINGS.get(kind.name, {}) | about["settings"]), weights
        ),
        users,
        items,
        about["metrics"],
        reading,
    )


def _pack(values: pa.Array) -> Tensor:
    batch, sink = pa.record_batch({"values": values}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return torch.from_numpy(np.frombuffer(sink.getvalue(), np.uint8).copy())


def _unpack(packed: Tensor) -> pa.Array:
    values = pa.ipc.open_stream(packed.numpy().tobytes()).read_next_batch()["values"]
    values.validate(full=True)
    return values
