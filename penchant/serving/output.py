"""Tables of results, on the screen or streamed to a file that appears only when it is whole."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from penchant.datamodules.data.ids import is_text
from penchant.errors import InputError, printable
from penchant.storage.atomic import replacing

SUFFIXES = ".csv", ".parquet", ".jsonl"
FORMULA = r"^([=+\-@\t\r])"
NUMBER = r"^[-+]?\d+(\.\d+)?$"


def deliver(parts: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Print the tables as one, or write them to a .csv, .parquet or .jsonl file."""
    if path is None:
        has_rows = False
        for part in parts:
            if len(part):
                print(_on_screen(part).to_string(index=False, header=not has_rows, na_rep=""))
                has_rows = True
        if not has_rows:
            print("There are no results.")
        return
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}.")
    with replacing(path) as draft, draft.open("wb") as file, ExitStack() as writers:
        writer = None
        for part in parts:
            if suffix == ".jsonl":
                file.write(part.to_json(orient="records", lines=True, force_ascii=False).encode() if len(part) else b"")
                continue
            table = pa.Table.from_pandas(part, preserve_index=False)
            table = _inert(table) if suffix == ".csv" else table
            kind = pyarrow.csv.CSVWriter if suffix == ".csv" else pyarrow.parquet.ParquetWriter
            writer = writer or writers.enter_context(kind(file, table.schema))
            writer.write_table(table)


def _on_screen(table: pd.DataFrame) -> pd.DataFrame:
    texts = table.select_dtypes("str")
    return table.assign(**{name: texts[name].map(printable, na_action="ignore") for name in texts})


def _inert(table: pa.Table) -> pa.Table:
    """An apostrophe keeps a spreadsheet from running text such as =1+1."""

    def escaped(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.if_else(
            pc.match_substring_regex(column, NUMBER), column, pc.replace_substring_regex(column, FORMULA, r"'\1")
        )

    return pa.table([escaped(column) if is_text(column) else column for column in table.columns], table.column_names)
