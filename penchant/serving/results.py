"""A verb's result as plain columns, which become a DataFrame in Python and rows over HTTP."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray


class Labels(NamedTuple):
    """A column with few distinct values."""

    codes: ndarray
    names: tuple[str, ...]

    def tolist(self) -> list[str]:
        return [self.names[code] for code in self.codes.tolist()]


type Columns = dict[str, ndarray | pa.Array | Labels]


def id_column(ids: list[Any] | ndarray) -> pa.Array | ndarray:
    """Ids just as they were given, even if they are of mixed types."""
    kinds = {ids.dtype.type} if isinstance(ids, ndarray) else set(map(type, ids))
    if len(kinds) > 1 or not issubclass(next(iter(kinds), str), str | int | float | np.number):
        return np.fromiter(ids, object)
    try:
        return pa.array(ids, None if len(ids) else pa.string())
    except OverflowError, UnicodeError:
        return np.fromiter(ids, object)


def as_frame(columns: Columns) -> pd.DataFrame:
    def converted(column: Any) -> Any:
        if isinstance(column, Labels):
            return pd.Categorical.from_codes(column.codes, column.names, validate=False)
        if isinstance(column, ndarray):
            return pd.Series(column, dtype=object) if column.dtype == object else column
        return column.to_pandas().array

    return pd.DataFrame({name: converted(column) for name, column in columns.items()}, copy=False)


def as_rows(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*(c.tolist() for c in columns.values()), strict=True)]
