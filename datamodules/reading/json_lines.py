"""JSON Lines, or one JSON array of records. DuckDB parses them, since Arrow rounds long ids and refuses mixed ones."""

import glob
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from penchant.datamodules.reading.table import HEAD_ROWS, ArrowTable, thread_count
from penchant.datamodules.reading.text import open_text
from penchant.errors import InputError

FILE = "$path, records=true, hive_partitioning=false"  # or a folder named user=bob would overwrite the users


class JsonTable(ArrowTable):
    """Every value is taken as its text, and a list as a list of text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        found = self._query(f"DESCRIBE FROM read_json({FILE}, sample_size=-1)").to_pylist()
        self.types = {key["column_name"]: "VARCHAR" + "[]" * key["column_type"].endswith("[]") for key in found}
        super().__init__(self._records(self.types, HEAD_ROWS), str(path))

    def _query(self, query: str, **parameters: Any) -> pa.Table:
        import duckdb  # slow to import, and only JSON needs it

        try:
            with duckdb.connect(config={"threads": thread_count()}) as database:
                return database.sql(query, params={"path": glob.escape(str(self.path)), **parameters}).to_arrow_table()
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].split(": ", 1)[-1].strip()
            raise InputError(f"{self.path} must hold one JSON object a line, in UTF-8. {reason}") from None

    def _records(self, types: Mapping[str, str], limit: int | None = None) -> pa.Table:
        return self._query(f"FROM read_json({FILE}, columns=$types) LIMIT $limit", types=types, limit=limit)

    def read(self, columns: Mapping[str, int]) -> pa.Table:
        names = {role: self.name(position) for role, position in columns.items()}
        table = self._records({name: self.types[name] for name in names.values()})
        return pa.table({role: table[name] for role, name in names.items()})

    def locate(self, row: int) -> str:
        with open_text(self.path, "utf-8") as text:
            lines = (number for number, line in enumerate(text, 1) if line.startswith("{"))
            line = next(islice(lines, row, None), None)
        return f"{self.label}, record {row + 1}" if line is None else f"{self.label}, line {line}"
