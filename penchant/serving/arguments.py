"""Checks of the arguments that several verbs take."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray

from penchant.datamodules.data.limits import MAX_LIST
from penchant.errors import InputError


def is_id(value: Any) -> bool:
    """Whether it is one value, and not a collection."""
    return isinstance(value, str | bytes) or not isinstance(value, Iterable)


def as_list(ids: Any) -> Any:
    """One id or several, as a list. An array of integers stays an array, which is far quicker to look up."""
    if isinstance(ids, ndarray | pd.Series | pd.Index) and ids.ndim == 1 and ids.dtype in (np.int32, np.int64):
        return np.asarray(ids)
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        return ids.to_pylist()
    if hasattr(ids, "columns"):
        raise InputError("Expected ids, but got a table. Give one of its columns.")
    return [ids] if is_id(ids) else list(ids)


def checked_k(k: Any, limit: int) -> int:
    """The length of a list, when there are only `limit` things to list."""
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k={k} is not valid: it should be a whole number of at least 1.")
    if min(int(k), limit) > MAX_LIST:
        raise InputError(f"k={k} is past the limit of {MAX_LIST:,} items a list.")
    return min(int(k), limit)
