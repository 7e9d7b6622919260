"""Finds the files behind a path, and opens a path or a table in memory as a `Table`."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading.json_lines import JsonTable
from penchant.datamodules.reading.netflix import NetflixTable, has_item_lines
from penchant.datamodules.reading.parquet import ParquetTable
from penchant.datamodules.reading.parts import Parts
from penchant.datamodules.reading.sheet import SHEET_SUFFIXES, SheetTable
from penchant.datamodules.reading.streams import UNREADABLE, compression, open_bytes
from penchant.datamodules.reading.table import ArrowTable, Table
from penchant.datamodules.reading.text import TextTable
from penchant.errors import InputError

JSON_SUFFIXES = ".jsonl", ".ndjson", ".json"
TABLE_LOGS = "_delta_log", ".hoodie"


@dataclass(frozen=True)
class SomeFiles:
    """Some of the parts of a folder, as a source."""

    label: str
    files: list[Path]

    def __str__(self) -> str:
        return self.label


def _without_sheet(source: str | os.PathLike) -> tuple[str, str | None]:
    book, _, sheet = str(source).rpartition("#")
    return (book, sheet) if book.lower().endswith(SHEET_SUFFIXES) else (str(source), None)


def _has_content(path: Path) -> bool:
    """Whether the unpacked file has any bytes. One that cannot be unpacked is left for its reader to refuse."""
    with suppress(*UNREADABLE), open_bytes(path) as stream:
        return bool(stream.read(1))
    return True


def _visible_files(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Through subfolders and links, entering each folder once."""
    visited.add(folder.resolve())
    try:
        entries = sorted(each for each in folder.iterdir() if each.name[0] not in "._~")
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None
    for each in entries:
        if not each.is_dir():
            yield each
        elif each.resolve() not in visited:
            yield from _visible_files(each, visited)


def files_of(source: Any) -> list[Path]:
    """A file, or the parts in a folder or a glob, without the markers that Spark and editors leave beside them."""
    if isinstance(source, SomeFiles):
        return source.files
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path, a DataFrame or a scipy sparse matrix, but got {type(source).__name__}.")
    path = Path(_without_sheet(source)[0]).expanduser()
    if os.path.isfile(path):  # noqa: PTH113, as Path raises on a name that is too long
        return [path]
    if is_folder := os.path.isdir(path):  # noqa: PTH112
        found = list(_visible_files(path, set()))
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207, as Path.glob is never absolute
    for broken in (each for each in found if not each.exists()):
        raise InputError(f"{broken} is a link to nothing, so its rows would be missing. Mend or remove the link.")
    for folder in {folder for each in found for folder in each.absolute().parents}:
        if any((folder / log).is_dir() for log in TABLE_LOGS):
            raise InputError(
                f"{folder} is a Delta or Hudi table, whose folder also holds rows that were removed. "
                "Export its current rows to a Parquet file, or give them as a DataFrame."
            )
    once_each = {part.resolve(): part for part in sorted(found, reverse=True) if part.is_file()}
    if parts := sorted(filter(_has_content, once_each.values())):
        return parts
    raise InputError(f"{path} holds no files." if is_folder else f"{path} does not exist. Check the path.")


def open_table(source: Any, settings: DataSettings) -> Table:
    if isinstance(source, pd.DataFrame):
        has_header = not all(isinstance(name, int) for name in source.columns)
        if has_header and (levels := [name for name in source.index.names if name and name not in source.columns]):
            source = source.reset_index(levels)
        columns = [_from_pandas(column) for _, column in source.items()]
        return ArrowTable(pa.table(columns, names=list(map(str, source.columns))), "the DataFrame", has_header)
    if hasattr(source, "__arrow_c_stream__"):
        return ArrowTable(pa.table(source), "the table")
    files, sheet = files_of(source), _without_sheet(source)[1]
    if len(files) == 1:
        return _open_file(files[0], sheet, settings)
    return Parts(str(source), files, lambda file: _open_file(file, sheet, settings))


def _open_file(path: Path, sheet: str | None, settings: DataSettings) -> Table:
    name = (path.stem if compression(path) else path.name).lower().removesuffix(".snappy")
    if name.endswith((".parquet", ".pq")):
        return ParquetTable(path)
    if name.endswith(SHEET_SUFFIXES):
        return SheetTable(path, sheet, settings)
    if name.endswith(JSON_SUFFIXES):
        return JsonTable(path)
    if name.endswith((".zip", ".tar", ".tgz", ".7z")):
        raise InputError(f"{path} is an archive. Unpack it, and give the path of the table inside.")
    return (
        NetflixTable(path, settings.encoding) if has_item_lines(path, settings.encoding) else TextTable(path, settings)
    )


def _from_pandas(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:  # mixed or unusual objects are taken as their text
        return pa.array(column.astype("string"), from_pandas=True)


def refuse_overlap(settings: DataSettings) -> None:
    """Refuse a folder of parts that also holds the validation or test file, which would then be trained on."""
    if isinstance(settings.path, str | Path):
        parts = {part.resolve() for part in files_of(settings.path)}
        for name in ("val_path", "test_path"):
            other = getattr(settings, name)
            if len(parts) > 1 and isinstance(other, str | Path):
                for shared in parts.intersection(part.resolve() for part in files_of(other)):
                    raise InputError(f"{shared} is in both data.path and data.{name}. Narrow data.path with a glob.")
