"""Opens whatever the user hands over as a `Table`."""

import os
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from penchant.datamodules.reading.table import ArrowTable, Table
from penchant.datamodules.reading.text import TextTable
from penchant.datamodules.settings import DataSettings
from penchant.errors import InputError


def existing_file(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path, a DataFrame or a scipy sparse matrix, but got {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(
            f"{path} is a folder, not a file." if path.is_dir() else f"{path} does not exist. Check the path."
        )
    return path


def open_table(source: Any, settings: DataSettings) -> Table:
    if isinstance(source, pd.DataFrame):
        columns = [_from_pandas(column) for _, column in source.items()]
        has_header = not all(isinstance(name, int) for name in source.columns)
        return ArrowTable(pa.table(columns, names=list(map(str, source.columns))), "the DataFrame", has_header)
    if hasattr(source, "__arrow_c_stream__"):
        return ArrowTable(pa.table(source), "the table")
    path = existing_file(source)
    if path.suffix.lower() == ".parquet":
        try:
            return ArrowTable(pyarrow.parquet.read_table(path), str(path))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    return TextTable(path, settings)


def _from_pandas(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed or unusual objects are taken as their text
        return pa.array(column.astype("string"), from_pandas=True)
