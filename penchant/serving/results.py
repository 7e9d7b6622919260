"""A verb's result as plain columns, which become a DataFrame in Python and rows over HTTP."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray

FEW_ROWS = 30


class Labels(NamedTuple):
    """A column with few distinct values."""

    codes: ndarray
    names: tuple[str, ...]

    def tolist(self) -> list[str]:
        return [self.names[code] for code in self.codes.tolist()]


class Taken(NamedTuple):
    """The values at some positions. For a few rows, Python is faster than a call into Arrow."""

    values: pa.Array | ndarray | list[Any]
    positions: ndarray

    def tolist(self) -> list[Any]:
        if isinstance(self.values, list):
            return [self.values[position] for position in self.positions.tolist()]
        if isinstance(self.values, ndarray) or len(self.positions) > FEW_ROWS:
            return self.values.take(self.positions).tolist()
        return [self.values[position].as_py() for position in self.positions.tolist()]


type Columns = dict[str, ndarray | pa.Array | Labels | Taken]


def _as_array(ids: list[Any]) -> pa.Array | ndarray:
    """Ids just as they were given, even if they are of mixed types."""
    kinds = set(map(type, ids))
    if len(kinds) <= 1 and all(issubclass(kind, str | int | float | np.number) for kind in kinds):
        with suppress(OverflowError, UnicodeError):
            return pa.array(ids, None if ids else pa.string())
    return np.fromiter(ids, object)


def as_frame(columns: Columns) -> pd.DataFrame:
    def converted(column: Any) -> Any:
        if isinstance(column, Taken):
            values = _as_array(column.values) if isinstance(column.values, list) else column.values
            column = values.take(column.positions)
        if isinstance(column, Labels):
            return pd.Categorical.from_codes(column.codes, column.names, validate=False)
        if isinstance(column, ndarray):
            return pd.Series(column, dtype=object) if column.dtype == object else column
        return column.to_pandas().array

    return pd.DataFrame({name: converted(column) for name, column in columns.items()}, copy=False)


def as_rows(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*(c.tolist() for c in columns.values()), strict=True)]
