"""`data.format=wide`: a row for each user and a column for each item."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.limits import require_room_for_rows
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.reading.cells import Cells, cells_of
from penchant.datamodules.reading.header import is_total, looks_numeric, named_for, plain
from penchant.datamodules.reading.pairs import column_notes
from penchant.datamodules.reading.parts import joined
from penchant.datamodules.reading.result import Reading
from penchant.datamodules.reading.sources import open_table
from penchant.datamodules.reading.table import NoRows, Table


def read_wide(source: Any, settings: DataSettings, feedback: Feedback) -> Reading:
    """A cell gives no row if it is blank, is in `data.missing`, or is a 0 for a ranking model."""
    if isinstance(source, pd.DataFrame):
        source = _with_user_column(source, settings)
    table = open_table(source, settings.model_copy(update={"header": settings.header is not False}))
    user = _user_column(table, settings)
    positions = [n for n in range(table.width) if n != user and (not table.names or _is_item(table.names[n]))]
    if not positions:
        raise table.unclear("with data.format=wide, there must be a column of users and a column for each item")
    require_room_for_rows(table.expected_rows * len(positions), table.label)
    cells = cells_of(table, {"user": user} | {str(n): n for n in positions})
    dropped, last = table.dropped, len(cells["user"].column) - 1
    if last and is_total(str(cells["user"].column[last].as_py())):
        cells = {role: replace(each, column=each.column[:last]) for role, each in cells.items()}
        dropped = {**dropped, "a total": 1}
    users, user_numbers = cells.pop("user").ids()
    items, item_numbers = Ids.encode(pa.chunked_array([[table.names[n] if table.names else n for n in positions]]))

    # All the columns are parsed as one, so that they share one decimal mark.
    height = len(user_numbers)
    table_rows = np.tile(np.arange(height, dtype=np.int32), len(positions))
    stacked = Cells(table, "value", joined([each.column for each in cells.values()]), table_rows)
    values, decimal, _ = stacked.numbers(settings.decimal, settings.missing or ())
    absent = settings.missing_numbers + [0] * (feedback == "implicit")
    filled = np.flatnonzero(~np.isnan(values) & ~np.isin(values, absent))
    if not len(filled):
        raise NoRows(f"{table.label} has no rows with a value.")
    rows = Rows(user_numbers[filled % height], item_numbers[filled // height], values[filled])
    notes = column_notes(table, {"user": user})
    notes = replace(
        notes,
        columns={**notes.columns, "item": f"the names of {len(positions):,} columns", "value": "their cells"},
        examples={**notes.examples, "item": [table.name(n) for n in positions[:3]]},
        unused=tuple(table.name(n) for n in sorted(set(range(table.width)) - {user, *positions})),
        conventions={} if decimal is None else {"decimal": decimal},
    )
    return Reading(table.label, users, items, rows, notes, lambda row: table.locate(int(filled[row] % height)), dropped)


def _is_item(name: str) -> bool:
    return bool(name) and not is_total(name)


def _with_user_column(frame: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """The users are in the index, as `pivot` leaves them, unless a column plainly holds them."""
    frame = frame.rename(columns=str)
    if frame.index.name or frame.empty:
        return frame.reset_index()
    first_is_user = named_for("user", list(frame)) or not pd.api.types.is_numeric_dtype(frame.iloc[:, 0])
    return frame if settings.columns.user is not None or first_is_user else frame.reset_index(names="user")


def _user_column(table: Table, settings: DataSettings) -> int:
    if settings.columns.user is not None:
        return table.position(settings.columns.user, "data.columns.user")
    first, cells = plain(table.name(0)), table.sample(0)
    if first in ("", "id", "index") or named_for("user", [first]) or not all(map(looks_numeric, cells)):
        return 0
    if len(named := named_for("user", table.names or [])) == 1:
        return named[0]
    if len(set(cells)) == len(table.head):
        return 0
    raise table.unclear("no column is plainly the user. Add a first column of users, or set data.columns.user")
