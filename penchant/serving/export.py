"""Vectors for an inner-product index, such as FAISS or pgvector."""

from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import torch

from penchant.datamodules.data.ids import Ids
from penchant.errors import InputError
from penchant.models.base.ranker import Ranker
from penchant.storage.atomic import replacing


def export_vectors(ranker: Ranker, users: Ids, items: Ids, folder: Path) -> None:
    """Biases become extra columns. Users with no rows are left out."""
    vectors = ranker.vectors
    if vectors is None or not vectors.complete:
        raise InputError(
            "This model is not a plain inner product, so no vectors rank as it does. "
            "ials, bpr, mf and svdpp are; the neighbors and taxonomy terms are not."
        )
    user_vectors, item_vectors = vectors.users, vectors.items
    if vectors.offsets is not None:
        user_vectors = torch.column_stack([user_vectors, vectors.offsets])
        item_vectors = torch.nn.functional.pad(item_vectors, (0, 1), value=1)
    has_rows = (ranker.model.data.seen.counts > 0).cpu().numpy()
    tables = {
        "users": _table("user", users, user_vectors).filter(has_rows),
        "items": _table("item", items, item_vectors),
    }
    with ExitStack() as drafts:
        for name, table in tables.items():
            pyarrow.parquet.write_table(table, drafts.enter_context(replacing(folder / f"{name}.parquet")))


def _table(side: str, ids: Ids, vectors: torch.Tensor) -> pa.Table:
    flat = vectors.detach().cpu().numpy().ravel()
    return pa.table({side: ids.values, "vector": pa.FixedSizeListArray.from_arrays(flat, vectors.shape[1])})
