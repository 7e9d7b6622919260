"""Opens whatever the user hands over as a `Table`."""

import glob
import os
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from penchant.datamodules.reading.json_lines import JsonTable
from penchant.datamodules.reading.parquet import ParquetTable
from penchant.datamodules.reading.parts import Parts
from penchant.datamodules.reading.sheet import SHEET_SUFFIXES, SheetTable
from penchant.datamodules.reading.table import ArrowTable, Table
from penchant.datamodules.reading.text import TextTable
from penchant.datamodules.settings import DataSettings
from penchant.errors import InputError

JSON_SUFFIXES = ".jsonl", ".ndjson", ".json"


def files_of(source: Any) -> list[Path]:
    """A file, or the parts in a folder or a glob, without the markers that Spark and editors leave beside them."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path, a DataFrame or a scipy sparse matrix, but got {type(source).__name__}.")
    path = Path(source).expanduser()
    if path.is_file():
        return [path]
    pattern = f"{glob.escape(str(path))}/**/[!_~]*" if path.is_dir() else str(path)
    found = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207, as Path.glob takes no absolute pattern
    if parts := [part for part in found if part.is_file() and part.stat().st_size]:
        return parts
    raise InputError(f"{path} holds no files." if path.is_dir() else f"{path} does not exist. Check the path.")


def open_table(source: Any, settings: DataSettings) -> Table:
    if isinstance(source, pd.DataFrame):
        has_header = not all(isinstance(name, int) for name in source.columns)
        if has_header and (levels := [name for name in source.index.names if name and name not in source.columns]):
            source = source.reset_index(levels)
        columns = [_from_pandas(column) for _, column in source.items()]
        return ArrowTable(pa.table(columns, names=list(map(str, source.columns))), "the DataFrame", has_header)
    if hasattr(source, "__arrow_c_stream__"):
        return ArrowTable(pa.table(source), "the table")
    book, _, sheet = str(source).rpartition("#")
    if book.lower().endswith(SHEET_SUFFIXES):
        return SheetTable(files_of(book)[0], sheet, settings)
    files = files_of(source)
    if len(files) == 1:
        return _open_file(files[0], settings)
    return Parts(str(source), files, lambda file: _open_file(file, settings))


def _open_file(path: Path, settings: DataSettings) -> Table:
    name = path.name.lower()
    if name.endswith((".parquet", ".pq")):
        return ParquetTable(path)
    if name.endswith(SHEET_SUFFIXES):
        return SheetTable(path, None, settings)
    if name.removesuffix(".gz").endswith(JSON_SUFFIXES):
        return JsonTable(path)
    if name.endswith((".zip", ".tar", ".tar.gz", ".tgz", ".7z")):
        raise InputError(f"{path} is an archive. Unpack it, and give the path of the table inside.")
    return TextTable(path, settings)


def _from_pandas(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed or unusual objects are taken as their text
        return pa.array(column.astype("string"), from_pandas=True)
