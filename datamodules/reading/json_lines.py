"""JSON Lines, or one JSON array of records. DuckDB parses them, since Arrow rounds long ids and refuses mixed ones."""

import glob
import shutil
import tempfile
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
lazy import duckdb

from penchant.datamodules.data.limits import require_room_for_rows
from penchant.datamodules.reading.streams import UNREADABLE, compression, open_bytes, open_text
from penchant.datamodules.reading.table import HEAD_ROWS, ArrowTable, thread_count
from penchant.errors import InputError

# With Hive partitioning, a folder named user=bob would overwrite the users.
FILE = "$path, compression=$codec, records=true, hive_partitioning=false"


class JsonTable(ArrowTable):
    """Every value is taken as its text, and a list as a list of text."""

    def __init__(self, path: Path) -> None:
        self.path, self.file, self.codec = path, str(path), compression(path) or "uncompressed"
        if self.codec not in ("uncompressed", "gzip", "zstd"):  # DuckDB unpacks no others
            self._unpacked = tempfile.NamedTemporaryFile()  # noqa: SIM115, as it lasts as long as the table
            try:
                with open_bytes(path) as packed:
                    shutil.copyfileobj(packed, self._unpacked)
                self._unpacked.flush()
            except UNREADABLE as error:
                raise InputError(f"{path} cannot be unpacked: {error}.") from None
            self.file, self.codec = self._unpacked.name, "uncompressed"
        found = self._query(f"DESCRIBE FROM read_json({FILE}, sample_size=-1)").to_pylist()
        self.types = {key["column_name"]: "VARCHAR" + "[]" * key["column_type"].endswith("[]") for key in found}
        super().__init__(self._records(self.types, HEAD_ROWS), str(path))

    def _query(self, query: str, **parameters: Any) -> pa.Table:
        try:
            with duckdb.connect(config={"threads": thread_count()}) as database:
                parameters |= {"path": glob.escape(self.file), "codec": self.codec}
                return database.sql(query, params=parameters).to_arrow_table()
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].split(": ", 1)[-1].strip()
            raise InputError(f"{self.path} must hold one JSON object a line, in UTF-8. {reason}") from None

    def _records(self, types: Mapping[str, str], limit: int | None = None) -> pa.Table:
        return self._query(f"FROM read_json({FILE}, columns=$types) LIMIT $limit", types=types, limit=limit)

    def read(self, columns: Mapping[str, int]) -> pa.Table:
        names = {role: self.name(position) for role, position in columns.items()}
        table = self._records({name: self.types[name] for name in names.values()})
        require_room_for_rows(len(table), self.label)
        return pa.table({role: table[name] for role, name in names.items()})

    def locate(self, row: int) -> str:
        with open_text(self.path, "utf-8") as text:
            lines = (number for number, line in enumerate(text, 1) if line.startswith("{"))
            line = next(islice(lines, row, None), None)
        return f"{self.label}, record {row + 1}" if line is None else f"{self.label}, line {line}"
