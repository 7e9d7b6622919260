"""Readers for what a trained model is given: more rows, histories, pairs to score, `allow`, `deny` and `time`."""

import csv
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.reading.cells import Cells
from penchant.datamodules.reading.formats import read
from penchant.datamodules.reading.header import last_word, named_for, plain
from penchant.datamodules.reading.numbers import Parsed
from penchant.datamodules.reading.result import Reading
from penchant.datamodules.reading.sources import files_of, open_table
from penchant.datamodules.reading.streams import open_text
from penchant.datamodules.reading.table import ArrowTable, NoRows, OneColumn, Table
from penchant.datamodules.reading.times import epoch_seconds, parse_times
from penchant.errors import InputError

VISITOR = "visitor"  # the id of the one user of a history that names none
PLAIN_TABLE = (
    "A trained model reads with the data settings of its training. Whatever those are, it reads a table with the "
    "header user,item,value,time (the last two are optional), dates such as 2024-03-14 and numbers such as 1234.5."
)

log = logging.getLogger(__name__)


def read_more(
    source: Any,
    trained: DataSettings,
    feedback: Feedback,
    *,
    may_be_empty: bool = False,
    visitor: bool = False,
    shape: tuple[int, int] | None = None,
    every_row: bool = False,
    **columns: Any,
) -> Reading:
    """Read rows as the training data was read or, failing that, as a plain table.

    Args:
        source: Anything that `data.path` takes, or a list of rows, or a dict of columns.
        trained: The settings that the model keeps.
        feedback: What the model learns from.
        may_be_empty: Whether a source with no rows gives a `Reading` with no rows, and not an error.
        visitor: Whether a table with no user column is the history of one user, whose id is `VISITOR`. Its items
            may be titles, which the caller looks up, and any number of them may be unrated.
        shape: The model's (users, items), so that a matrix that is the wrong way round is refused.
        every_row: Whether to refuse a row with no user, item or time. Otherwise a few such rows are dropped and logged.
        columns: Overrides for `data.columns`.

    Returns:
        The rows, numbered by their own ids. If the model was trained on sequences, their times are positions from 0.
    """
    calendar = trained.calendar
    if isinstance(source, list | tuple | dict):
        source, trained = _frame(source), trained.model_copy(update={"format": "table"})
    if shape and hasattr(source, "tocoo"):
        _refuse_transposed(source.shape, shape)
    try:
        reading = _first_reading(
            source,
            trained,
            partial(read, feedback=feedback, every_row=every_row, any_unrated=visitor, many_guests=True),
            visitor,
            columns,
        )
    except NoRows:
        if not may_be_empty:
            raise
        return _no_rows(source)
    if left_out := [f"{count:,} {reason}" for reason, count in reading.dropped.items() if count]:
        log.info(f"Rows left out of {reading.label}: {', '.join(left_out)}.")
    if trained.event_weights is not None and "event" not in columns and not (reading.notes.events or visitor):
        log.warning(f"{reading.label} has no column of events, so data.event_weights does not apply to its rows.")
    return reading if calendar or every_row else replace(reading, rows=reading.rows.in_positions())


def _no_rows(source: Any) -> Reading:
    nobody, numbers = Ids(pa.array([], pa.string())), np.empty(0, np.int32)
    label = str(source) if isinstance(source, str | os.PathLike) else "the table"
    return Reading(label, nobody, nobody, Rows(numbers, numbers, np.empty(0, np.float32)))


def _frame(source: list | tuple | dict) -> pd.DataFrame:
    try:
        return pd.DataFrame(source)
    except ValueError as error:
        raise InputError(f"The {type(source).__name__} is not a table of users and items: {error}.") from None


def _first_reading(
    source: Any, trained: DataSettings, reader: Callable[..., Reading], visitor: bool, columns: dict[str, Any]
) -> Reading:
    if isinstance(source, pd.DataFrame) and source.empty:
        raise NoRows("The table has no rows.")
    stated_user, table = trained.columns.user, trained.model_copy(update={"format": "table", "header": None})
    by_names = table.with_columns(**dict.fromkeys(dict(trained.columns).keys() - {"context"}))
    if by_names != trained and _names_user_and_item(
        source, by_names, trained.format
    ):  # such a header overrides the format
        trained = table.with_columns(
            **{role: None for role in ("user", "item") if isinstance(getattr(table.columns, role), int)}
        )
    choices = [trained, trained.with_columns(time=None), by_names]
    attempts = [settings for n, settings in enumerate(choices) if settings not in choices[:n]]
    failures = []
    for settings in attempts:
        try:
            return reader(source, settings.with_columns(**columns))
        except NoRows:
            raise
        except InputError as failure:
            failures.append(failure)
    if visitor and (rows := _as_one_visitor(source, by_names, stated_user)) is not None:
        item = "item" if "item" in rows.column_names else None
        reading = reader(rows, by_names.with_columns(item=item, **columns))
        return replace(reading, label=str(source)) if isinstance(source, str | os.PathLike) else reading
    if "data." in str(failures[0]):  # its remedy is a setting, which can no longer be changed
        raise type(failures[0])(f"{failures[0]}\n{PLAIN_TABLE}")
    raise failures[0]


def _as_one_visitor(source: Any, settings: DataSettings, stated_user: int | str | None) -> pa.Table | None:
    """The table with a user column added, or None if it may have one already."""
    table = _open_list(source, settings)
    if _may_have_users(table, stated_user) or (item := _item_column(table)) is None:
        return None
    rows = table.read({"item" if n == item else table.name(n): n for n in range(table.width)})
    return rows.append_column("user", pa.repeat(VISITOR, len(rows)))


def _may_have_users(table: Table, stated_user: int | str | None) -> bool:
    if table.names is None:
        return table.width > 1
    is_stated = plain(str(stated_user)) in map(plain, table.names) and stated_user is not None
    return is_stated or bool(named_for("user", [*table.names, *map(last_word, table.names)]))


def _names_user_and_item(source: Any, settings: DataSettings, trained_format: str) -> bool:
    try:
        names = open_table(source, settings).names or []
    except InputError:
        return False
    if trained_format == "wide":
        return bool(named_for("user", names) and named_for("item", names) and len(names) <= 5)
    return {"user", "item"} <= set(names)


def _refuse_transposed(given: tuple[int, ...], shape: tuple[int, int]) -> None:
    """A matrix may have other users than the model, and more items. It is refused if its transpose fits better."""
    if len(given) == 2 and abs(given[0] - shape[1]) + abs(given[1] - shape[0]) < abs(given[1] - shape[1]):
        raise InputError(
            f"The matrix is {given[0]:,} × {given[1]:,}, but the model has {shape[0]:,} users and {shape[1]:,} items. "
            "Rows are users: give its transpose, matrix.T, or a DataFrame of users and items."
        )


def read_queries(source: Any, trained: DataSettings) -> Reading:
    """Pairs to score. A list holds (user, item) or (user, item, time)."""
    if isinstance(source, list | tuple) and source and isinstance(source[0], list | tuple):
        source = pd.DataFrame(source).rename(columns=dict(enumerate(["user", "item", "time"])))
    as_pairs = trained if trained.format == "kddcup" else trained.model_copy(update={"format": "table"})
    return read_more(source, as_pairs, "implicit", every_row=True, value=False, event=False)


def read_item_filter(source: Any, trained: DataSettings, name: str) -> list[Any] | Reading:
    """Read `allow=` or `deny=`.

    Args:
        source: One id; a collection of ids, or of (user, item) pairs; a dict from each user to their items, or of
            columns; or a table, in memory or in a file. Text is a path if it names a file, and otherwise an id.
        trained: The settings that the model keeps.
        name: "allow" or "deny", for messages.

    Returns:
        A list of items, by id or title, that applies to everybody. Or, if the source has a user column, a `Reading`
        whose rows are (user, item) pairs.
    """
    if isinstance(source, Mapping):
        source = _frame(dict(source)) if named_for("item", list(map(str, source))) else _pairs_of(source)
    is_path = isinstance(source, os.PathLike) or (isinstance(source, str) and os.path.isfile(source))  # noqa: PTH113
    is_table = hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")
    if not (is_path or is_table or hasattr(source, "tocoo")):
        listed = _as_list(source)
        if all(isinstance(each, str | bytes) or not isinstance(each, Iterable | None) for each in listed):
            return listed
        if not all(isinstance(each, list | tuple | np.ndarray) and len(each) == 2 for each in listed):
            raise InputError(f"{name}= takes item ids, (user, item) pairs or a table, but got {str(listed[:3])[:80]}.")
        source = pd.DataFrame(map(tuple, listed), columns=["user", "item"])
    settings = trained.model_copy(update={"format": "table", "header": None})
    try:
        return read_more(source, settings, "implicit", every_row=True, value=False, time=False, event=False)
    except NoRows:
        table = None if hasattr(source, "tocoo") else _open_list(source, settings)
        if table is not None and not named_for("user", table.names or []):
            return []
        return read_more([], settings, "implicit", may_be_empty=True)
    except InputError as error:
        table = _open_list(source, settings)
        if _may_have_users(table, trained.columns.user) or (item := _item_column(table)) is None:
            raise InputError(f"{name}= needs a column of items, or columns of users and items. {error}") from None
    column = table.read({"item": item})["item"]
    return Cells(table, "item", column).ids()[0].values.to_pylist() if len(column) else []


def _as_list(ids: Any) -> list[Any]:
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        return ids.to_pylist()
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]


def _pairs_of(items_by_user: Mapping[Any, Any]) -> pd.DataFrame:
    pairs = [(user, item) for user, items in items_by_user.items() for item in _as_list(items)]
    return pd.DataFrame(pairs, columns=["user", "item"])


def _item_column(table: Table) -> int | None:
    """In a table with no users: the only column, or the one that is named for the item, its id or its title."""
    names = table.names or []
    found = (
        named_for("item", names)
        or named_for("id", names)
        or [n for n, name in enumerate(names) if plain(name) == "name"]
    )
    return 0 if table.width == 1 else found[0] if len(found) == 1 else None


def _open_list(source: Any, settings: DataSettings) -> Table:
    """A table that may have a single column: in a text file, one item a line."""
    try:
        return open_table(source, settings)
    except OneColumn, NoRows:
        with open_text(files_of(source)[0], settings.encoding) as text:
            lines = [line.strip() for line in text if line.strip()]
    lines = [next(csv.reader([line]))[0] if line[0] == line[-1] == '"' else line for line in lines]
    has_header = bool(named_for("item", lines[:1]) or named_for("id", lines[:1]))
    return ArrowTable(pa.table({"item": pa.array(lines[has_header:], pa.string())}), str(source))


def read_time(time: Any, day_first: bool | None = None) -> float:
    """Unix seconds, from a datetime or from anything that a column of times may hold, such as 20240314."""
    try:
        parsed: Parsed = Parsed(epoch_seconds(np.array([float(str(time))])), None)
    except ValueError:
        parsed = parse_times(pd.Series([str(time).strip()]), day_first)
    if isinstance(time, bool) or parsed.doubtful is not None or not np.isfinite(parsed.values[0]):
        raise InputError(f"time={time} is not valid. Use Unix seconds, or the form 2024-03-14 09:30.")
    return float(parsed.values[0])
