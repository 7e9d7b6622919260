"""`data.format=table`: a row for each interaction, with a user, an item, and perhaps a value, a time and an event."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.reading.cells import NO_TIME, Cells, cells_of
from penchant.datamodules.reading.contexts import hashed
from penchant.datamodules.reading.events import read_events
from penchant.datamodules.reading.result import Notes, Reading
from penchant.datamodules.reading.roles import pair_roles, refuse_events_as_ids
from penchant.datamodules.reading.sources import open_table
from penchant.datamodules.reading.table import MANY_ROWS, Table, for_each_column

# From these shares of the rows, blanks suggest a wrong column or a broken file.
MOST_BLANK_IDS, MOST_BLANK_TIMES = 0.5, 0.05


def read_pairs(source: Any, settings: DataSettings, feedback: Feedback, every_row: bool, many_guests: bool) -> Reading:
    """A few rows with no user, item or time are dropped, unless `every_row` is needed. A blank value is NaN."""
    table = open_table(source, settings)
    roles = pair_roles(table, settings.columns, needs_values=feedback != "implicit")
    cells = cells_of(table, roles)
    count = len(cells["user"].column)
    (users, user_numbers), (items, item_numbers) = for_each_column(
        Cells.ids if every_row else partial(_ids_with_few_blanks, many_guests),
        [cells.pop("user"), cells.pop("item")],
        count,
    )
    _release_memory(count)
    refuse_events_as_ids(table, settings.columns, roles, {"user": users, "item": items}, count)
    reading = Reading(table.label, users, items, Rows(user_numbers, item_numbers), Notes(), table.locate, table.dropped)
    if (blank := (user_numbers < 0) | (item_numbers < 0)).any():
        reading, guests = reading.without(blank, "with no user"), int((user_numbers < 0).sum())
        counts = {"with no user": guests, "with no item": int(blank.sum()) - guests}
        reading = replace(reading, dropped={**reading.dropped, **counts})
        cells = {role: each.only(~blank) for role, each in cells.items()}

    values = times = decimal = day_first = None
    if "value" in cells:
        values, decimal, _ = cells.pop("value").numbers(settings.decimal, settings.missing or ())
    events, weights = read_events(cells.pop("event"), settings.event_weights) if "event" in cells else ({}, None)
    if weights is not None:
        values = weights if values is None else _weighed(values, weights, settings)
    if not events:
        roles.pop("event", None)
    if "time" in cells:
        times, day_first, _ = cells["time"].times(settings.day_first)
        if every_row or np.isnan(times).mean() >= MOST_BLANK_TIMES:
            cells["time"].refuse(np.isnan(times), f"is not a time. {NO_TIME}", NO_TIME)
    columns = [cells.get(f"context {number + 1}") for number in range(len(settings.columns.context_names))]
    contexts = hashed([each and each.column for each in columns], len(reading.rows)) if any(columns) else None
    del cells, columns
    _release_memory(count)
    conventions = {name: found for name, found in (("decimal", decimal), ("day_first", day_first)) if found is not None}
    notes = replace(column_notes(table, roles), events=events, conventions=conventions)
    reading = replace(reading, rows=replace(reading.rows, values=values, times=times, contexts=contexts), notes=notes)
    return reading if times is None else reading.without(np.isnan(times), "with no time")


def column_notes(table: Table, roles: dict[str, int]) -> Notes:
    """Which columns were taken for what, with examples, and which were not."""
    return Notes(
        {role: table.name(position) for role, position in roles.items()},
        {role: table.examples(position) for role, position in roles.items()},
        tuple(table.name(n) for n in range(table.width) if n not in roles.values()),
    )


def _ids_with_few_blanks(many_guests: bool, cells: Cells) -> tuple[Any, ndarray]:
    ids, numbers = cells.ids_or_blanks()
    if (blank := numbers < 0).mean() >= (1 if many_guests and cells.role == "user" else MOST_BLANK_IDS):
        remedy = f"Set data.columns.{cells.role} if this is the wrong column, or else remove those rows"
        cells.refuse(blank, f"is not an id. {remedy}", remedy)
    return ids, numbers


def _weighed(values: ndarray, weights: ndarray, settings: DataSettings) -> ndarray:
    """An event with no value, such as a view beside purchases with quantities, counts once."""
    return np.where(np.isnan(values) | np.isin(values, settings.missing_numbers), 1, values) * weights


def _release_memory(rows: int) -> None:
    if rows > MANY_ROWS:
        pa.default_memory_pool().release_unused()
