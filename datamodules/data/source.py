"""The ids behind a model's dense numbers, and how a checkpoint keeps them with the training rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import torch
from torch import Tensor

from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.data.tensors import from_tensors, to_tensors


class Source(NamedTuple):
    users: Ids
    items: Ids
    reading: DataSettings  # how the training data was read, and so how more of it will be

    @classmethod
    def of(cls, dataset: Dataset) -> Source:
        return cls(dataset.users, dataset.items, dataset.settings.without_sources())

    def has_ids_of(self, other: Source) -> bool:
        return self.users.text == other.users.text and self.items.text == other.items.text


def to_checkpoint(data: Interactions, source: Source) -> dict[str, Any]:
    """Only tensors and plain values, so that it loads with `weights_only=True`."""
    metadata = data.metadata
    arrays = {"users": source.users.values, "items": source.items.values, "titles": metadata.titles}
    tables = {name: pa.table({name: values}) for name, values in arrays.items() if values is not None}
    tables |= {} if metadata.columns is None else {"columns": metadata.columns}
    return {
        "tensors": to_tensors(data),
        "tables": {name: _packed(table) for name, table in tables.items()},
        "feature_names": list(metadata.feature_names),
        "reading": source.reading.model_dump(mode="json"),
    }


def from_checkpoint(state: dict[str, Any]) -> tuple[Interactions, Source]:
    tables = {
        name: pa.ipc.open_stream(each.cpu().numpy().tobytes()).read_all() for name, each in state["tables"].items()
    }
    arrays = {name: table[name].combine_chunks() for name, table in tables.items() if name != "columns"}
    users, items, titles = arrays["users"], arrays["items"], arrays.get("titles")
    source = Source(Ids(users), Ids(items), DataSettings.model_validate(state["reading"]))
    tensors, shape = {name: each.cpu() for name, each in state["tensors"].items()}, (len(users), len(items))
    data = from_tensors(tensors, shape, source.reading.min_value, titles, state["feature_names"])
    return replace(data.read_as(source.reading), metadata=replace(data.metadata, columns=tables.get("columns"))), source


def _packed(table: pa.Table) -> Tensor:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return torch.frombuffer(bytearray(sink.getvalue()), dtype=torch.uint8)
