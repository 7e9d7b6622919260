"""`data.columns.context`: further columns of a row, such as its device, as hashed categories."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray
from xxhash import xxh3_64_intdigest

from penchant.datamodules.data.ids import distinct_cells
from penchant.datamodules.reading.header import plain
from penchant.datamodules.reading.item_cells import NO_CATEGORY, as_text
from penchant.datamodules.reading.table import Table
from penchant.errors import InputError, suggest

BINS = 2**22  # all that a term's key has room for beside an id


def context_roles(table: Table, names: list[str]) -> dict[str, int]:
    """The positions of those of the columns that the table has, under the roles "context 1", "context 2" and so on."""
    roles = {}
    for number, name in enumerate(names, 1):
        with suppress(InputError):
            roles[f"context {number}"] = table.position(name, "data.columns.context")
    return roles


def hashed(columns: list[pa.ChunkedArray | None], rows: int) -> ndarray:
    """(rows, columns) of int32. A blank cell, or a column that is not there, is −1."""
    codes = np.full((rows, len(columns)), -1, np.int32)
    for number, column in enumerate(columns):
        if column is not None:
            cells, places = distinct_cells(pa.chunked_array([as_text(column).to_numpy()], pa.string()))
            texts = cells.to_pylist()
            known = [
                -1 if text in NO_CATEGORY else xxh3_64_intdigest(text.casefold().encode()) % BINS for text in texts
            ]
            codes[:, number] = np.take(known, places)
    return codes


def read_context(context: Any, names: list[str]) -> ndarray:
    """`context=`, such as {"device": "phone"}, as one row of `hashed`. `names` are the model's context columns."""
    if not names:
        raise InputError("This model has learnt nothing from context. Train svdfeature with data.columns.context.")
    if not isinstance(context, Mapping) or not all(map(np.isscalar, filter(None, context.values()))):
        raise InputError(f'context= takes one value for each column, as in {{"{names[0]}": "phone"}}.')
    given = {plain(str(name)): pa.chunked_array([[value]]) for name, value in context.items()}
    for name in context:
        if plain(str(name)) not in map(plain, names):
            raise InputError(f"context= names the column {name}, which the model lacks. {suggest(str(name), names)}")
    return hashed([given.get(plain(name)) for name in names], 1)
