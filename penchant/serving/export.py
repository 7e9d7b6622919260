"""Vectors for an inner-product index, such as FAISS or pgvector."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from numpy import ndarray

from penchant.datamodules.data.ids import Ids
from penchant.errors import InputError
from penchant.serving.served import ServedModel
from penchant.storage.atomic import replacing


def export_vectors(served: ServedModel, folder: Path, time: Any) -> None:
    """Biases become extra columns. Users and items that the model has learnt nothing about are left out."""
    users, items, offsets = _vectors(served, served.moment(time))
    if offsets is not None:
        users, items = np.column_stack([users, offsets]), np.pad(items, ((0, 0), (0, 1)), constant_values=1)
    tables = {
        "users": _table("user", served.users, users).filter(served.scorer.known_users),
        "items": _table("item", served.items, items).filter(served.known_items),
    }
    with ExitStack() as drafts:
        for name, table in tables.items():
            pyarrow.parquet.write_table(table, drafts.enter_context(replacing(folder / f"{name}.parquet")))


def _vectors(served: ServedModel, moment: float | None) -> tuple[ndarray, ndarray, ndarray | None]:
    if served.vectors is not None and moment is None:
        return served.vectors.users, served.vectors.items.vectors, served.vectors.offsets
    if (vectors := served.module_at(moment).vectors()) is None:
        raise InputError(
            "This model is not a plain inner product, so no vectors rank as it does. "
            "ials, bpr, mf and svdpp are; the neighbors and taxonomy terms are not."
        )
    return vectors


def _table(side: str, ids: Ids, vectors: ndarray) -> pa.Table:
    return pa.table({side: ids.values, "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])})
