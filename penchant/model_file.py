"""The model file: one safetensors file with all that serving needs. Loading it runs no code from it.

Tensors are `weights.*` (the module's state), `history.*` (the training rows) and `ids.*` (Arrow streams).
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
from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.models import Model

VERSION = 1
FILE_NAME = "model.safetensors"


class Contents(NamedTuple):
    model: Model
    users: Ids
    items: Ids
    metrics: dict[str, Any]


def write(path: str | os.PathLike, contents: Contents) -> None:
    model, data = contents.model, contents.model.data
    history = {"indptr": data.seen.indptr, "items": data.seen.indices, "values": data.values, "times": data.times}
    groups: dict[str, dict[str, Any]] = {
        "weights": model.state_dict(),
        "history": history,
        "ids": {"users": _pack(contents.users.values), "items": _pack(contents.items.values)},
    }
    tensors = {
        f"{group}.{name}": tensor.contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
        if tensor is not None
    }
    about = {
        "version": VERSION,
        "model": model.name,
        "settings": model.settings.model_dump(),
        "min_value": data.min_value,
        "metrics": contents.metrics,
    }
    with replacing(Path(path).expanduser()) as draft:
        try:
            save_file(tensors, draft, {"penchant": json.dumps(about)})
        except SafetensorError as error:
            raise OSError(error) from None


def read(path: str | os.PathLike) -> Contents:
    path = Path(path).expanduser()
    path = path / FILE_NAME if path.is_dir() else path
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
                    f"{path} holds a model named {about['model']}. Import the module that defines it first."
                )
            return _assemble(about, {name: file.get_tensor(name).clone() for name in file.keys()})  # noqa: SIM118
    except InputError:
        raise
    except (SafetensorError, OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole Penchant model file ({error}).") from None


def _assemble(about: dict[str, Any], tensors: dict[str, Tensor]) -> Contents:
    users, items = Ids(_unpack(tensors["ids.users"])), Ids(_unpack(tensors["ids.items"]))
    seen = Sparse(tensors["history.indptr"], tensors["history.items"])
    seen.check(len(users), len(items))
    data = Interactions(seen, tensors["history.values"], tensors.get("history.times"), len(items), about["min_value"])
    kind = Model.registry[about["model"]]
    with torch.random.fork_rng(devices=[]):
        model = kind(data, kind.Settings.model_validate(about["settings"]))
    prefix = "weights."
    model.load_state_dict(
        {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    )
    return Contents(model.eval(), users, items, about["metrics"])


def _pack(values: pa.Array) -> Tensor:
    batch, sink = pa.record_batch({"values": values}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return torch.from_numpy(np.frombuffer(sink.getvalue(), np.uint8).copy())


def _unpack(packed: Tensor) -> pa.Array:
    values = pa.ipc.open_stream(packed.numpy().tobytes()).read_next_batch()["values"]
    values.validate(full=True)
    return values
