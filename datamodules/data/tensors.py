"""Interactions as named tensors, which is how model files and checkpoints keep them.

The names are part of the model file's format: `history.*`, `events.*` and `unlabeled.*` are the training rows.
`facts.*`, `taxonomy.*` and `item_features.*` come from the item table, and `user_features.*` from the user table.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor

from penchant.datamodules.data.interactions import Events, Interactions
from penchant.datamodules.data.items import ItemMetadata, Taxonomy
from penchant.datamodules.features.matrix import FeatureMatrix
from penchant.kernels import Sparse


def to_tensors(data: Interactions) -> dict[str, Tensor]:
    """The interactions as named tensors, without the items' titles and the features' names, which are text."""
    taxonomy = data.metadata.taxonomy
    groups: dict[str, dict[str, Any]] = {
        "history": {**data.seen._asdict(), "values": data.values, "times": data.times, "contexts": data.contexts},
        "events": data.events._asdict() if data.events else {},
        "unlabeled": data.unlabeled._asdict() if data.unlabeled else {},
        "facts": {"features": data.metadata.features},
        "taxonomy": {**taxonomy.nodes._asdict(), "node_items": taxonomy.node_items, "levels": taxonomy.levels}
        if taxonomy
        else {},
    }
    groups |= {f"{side}_features": each.to_tensors() for side in ("user", "item") if (each := data.features(side))}
    return {
        f"{group}.{name}": tensor.cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
        if tensor is not None
    }


def from_tensors(
    tensors: Mapping[str, Tensor],
    shape: tuple[int, int],
    min_value: float | None,
    titles: pa.Array | None,
    feature_names: Sequence[str],
) -> Interactions:
    """The reverse of `to_tensors`, for (users, items) of that shape. Raises ValueError if an index is out of bounds."""
    users, items = shape

    def sparse(group: str, rows: int, columns: int) -> Sparse:
        matrix = Sparse(tensors[f"{group}.indptr"], tensors[f"{group}.indices"])
        matrix.check(rows, columns)
        return matrix

    taxonomy = None
    if (node_items := tensors.get("taxonomy.node_items")) is not None:
        taxonomy = Taxonomy(sparse("taxonomy", items, len(node_items)), node_items, tensors["taxonomy.levels"])
    dense, item_features = tensors.get("facts.features"), FeatureMatrix.from_tensors(tensors, "item_features", items)
    events = None
    if "events.indptr" in tensors:
        events = Events(*(tensors[f"events.{name}"] for name in Events._fields))
        Sparse(events.indptr, torch.zeros_like(events.times, dtype=torch.int8)).check(len(tensors["history.values"]), 1)
    return Interactions(
        sparse("history", users, items),
        tensors["history.values"],
        tensors.get("history.times"),
        items,
        min_value,
        metadata=ItemMetadata(titles, dense, tuple(feature_names), taxonomy, sparse_features=item_features),
        user_features=FeatureMatrix.from_tensors(tensors, "user_features", users),
        unlabeled=sparse("unlabeled", users, items) if "unlabeled.indptr" in tensors else None,
        events=events,
        contexts=tensors.get("history.contexts"),
    )
