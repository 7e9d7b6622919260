"""Parquet files, of which only the columns in use are read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from penchant.datamodules.reading.table import HEAD_ROWS, ArrowTable, thread_count
from penchant.errors import InputError


class ParquetTable(ArrowTable):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as file:
            self.expected_rows = file.metadata.num_rows
            head = next(file.iter_batches(HEAD_ROWS), None)
            super().__init__(file.schema_arrow.empty_table() if head is None else pa.table(head), str(path))

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        try:
            with pyarrow.parquet.ParquetFile(self.path) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.path} cannot be read as Parquet: {error}") from None

    def read(self, columns: Mapping[str, int]) -> pa.Table:
        names = {role: self.name(position) for role, position in columns.items()}
        with self._opened() as file:
            table = file.read(list(names.values()), use_threads=thread_count() > 1)
        return pa.table({role: table[name] for role, name in names.items()})
