"""One reader for each `data.format`, and one for scipy matrices."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.limits import MAX_IDS, require_count, require_room_for_rows
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.reading import kddcup
from penchant.datamodules.reading.adjacency import read_lists
from penchant.datamodules.reading.cells import MAX_VALUE, Cells
from penchant.datamodules.reading.events import read_events
from penchant.datamodules.reading.roles import pair_roles, triple_roles
from penchant.datamodules.reading.sources import files_of, open_table
from penchant.datamodules.reading.table import MANY_ROWS, NoRows, Table, for_each_column
from penchant.errors import InputError


@dataclass(frozen=True)
class Reading:
    """A source's rows in their own order, numbered by its own ids."""

    label: str
    users: Ids
    items: Ids
    rows: Rows
    columns: dict[str, str] = field(default_factory=dict)  # role → the name that it had
    locate: Callable[[int], str] | None = None
    dropped: Mapping[str, int] = field(default_factory=dict)  # why rows were left out → how many
    events: Mapping[str, int] = field(default_factory=dict)  # kind of event → how many rows

    def where(self, row: int) -> str:
        """The row's place for a message or, in a source without lines, the source's name."""
        return self.locate(row) if self.locate else self.label


def read(source: Any, settings: DataSettings, feedback: Feedback) -> Reading:
    readers = {
        "table": _read_pairs,
        "adjacency": _read_lists,
        "sequences": _read_lists,
        "triples": _read_triples,
        "kddcup": _read_kddcup,
    }
    reading = _read_matrix(source) if hasattr(source, "tocoo") else readers[settings.format](source, settings)
    values = reading.rows.values
    if feedback == "implicit":
        return reading
    if values is None:
        remedy = "Set data.columns.value, or choose a model for implicit feedback, such as ials."
        raise InputError(f"This model learns {feedback}, but {reading.label} has no column of values. {remedy}")
    if feedback == "labels" and settings.min_value is not None:
        return replace(reading, rows=replace(reading.rows, values=(values >= settings.min_value).astype(np.float32)))
    if feedback == "labels" and (odd := (values != 0) & (values != 1)).any():
        where = reading.where(int(odd.argmax()))
        remedy = "Set data.min_value to the lowest value that means 1, or choose a rating model, such as mf."
        raise InputError(f"{where}: the label {values[odd.argmax()]:g} is neither 0 nor 1. {remedy}")
    return reading


def cells_of(table: Table, roles: dict[str, int]) -> dict[str, Cells]:
    require_room_for_rows(table.expected_rows, table.label)
    columns = table.read(roles)
    if not len(columns):
        raise NoRows(f"{table.label} has no rows.")
    return {role: Cells(table, role, columns[role]) for role in roles}


def _read_pairs(source: Any, settings: DataSettings) -> Reading:
    table = open_table(source, settings)
    roles = pair_roles(table, settings.columns)
    cells = cells_of(table, roles)
    count = len(cells["user"].column)
    (users, user_numbers), (items, item_numbers) = for_each_column(
        Cells.ids, [cells.pop("user"), cells.pop("item")], count
    )
    if count > MANY_ROWS:
        pa.default_memory_pool().release_unused()
    values = cells.pop("value").numbers(settings.decimal) if "value" in cells else None
    times = cells.pop("time").times(settings.day_first) if "time" in cells else None
    events, weights = read_events(cells.pop("event"), settings.event_weights) if "event" in cells else ({}, None)
    if weights is not None:
        values = weights if values is None else values * weights
    if count > MANY_ROWS:
        pa.default_memory_pool().release_unused()
    names = {role: table.name(position) for role, position in roles.items() if role != "event" or events}
    rows = Rows(user_numbers, item_numbers, values, times)
    return Reading(table.label, users, items, rows, names, table.locate, table.dropped, events)


def _read_triples(source: Any, settings: DataSettings) -> Reading:
    table = open_table(source, settings)
    roles = triple_roles(table)
    cells = cells_of(table, roles)
    (users, user_numbers), (preferred, item_numbers), (other, other_numbers) = (
        cells[role].ids() for role in ("user", "preferred", "other")
    )
    items, renumber = preferred.extended(other)
    others = renumber[other_numbers]
    cells["other"].refuse(others == item_numbers, "is also the preferred item. A triple compares two items")
    names = {role: table.name(position) for role, position in roles.items()}
    rows = Rows(user_numbers, item_numbers, others=others)
    return Reading(table.label, users, items, rows, names, dropped=table.dropped)


def _read_lists(source: Any, settings: DataSettings) -> Reading:
    users, items, rows, dropped = read_lists(files_of(source), settings)
    return Reading(str(source), users, items, rows, dropped=dropped)


def _read_kddcup(source: Any, settings: DataSettings) -> Reading:
    path, *others = files_of(source)
    if others:
        raise InputError(f"With data.format=kddcup, give one file, such as {path}, and not {source}.")
    users, items, rows = kddcup.read_ratings(path, settings.encoding)
    return Reading(str(path), users, items, rows, {} if rows.values is None else {"value": "score"})


def _read_matrix(source: Any) -> Reading:
    """Row and column numbers are the ids. The arrays that a model keeps are copied."""
    if source.ndim != 2:
        raise InputError(f"The matrix must be users × items, but its shape is {source.shape}.")
    for count, things in zip(source.shape, ("rows", "columns"), strict=True):
        require_count(count, MAX_IDS, things, "The matrix", "For sparse ids, give a DataFrame of users and items.")
    require_room_for_rows(source.nnz, "the matrix")
    matrix = source.tocoo(copy=False)
    if not matrix.nnz:
        raise NoRows("The matrix has no entries.")
    values = matrix.data.astype(np.float32)
    if not -MAX_VALUE <= values.min() <= values.max() <= MAX_VALUE:
        bad = np.argmin(np.abs(values) <= MAX_VALUE)
        where = f"row {matrix.row[bad]}, column {matrix.col[bad]}"
        raise InputError(f"The matrix holds {values[bad]} at {where}. Values must be finite and within ±{MAX_VALUE:g}.")
    users, items = (Ids(pa.array(np.arange(size))) for size in matrix.shape)
    rows = Rows(matrix.row.astype(np.int32, copy=False), matrix.col.astype(np.int32), values)
    return Reading("the matrix", users, items, rows)
