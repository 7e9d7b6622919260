"""What a trained model is given to read: more rows, histories, pairs to score, items to allow or deny, and moments."""

import csv
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.reading.cells import Cells
from penchant.datamodules.reading.formats import Reading, read
from penchant.datamodules.reading.header import named_for, plain
from penchant.datamodules.reading.sources import files_of, open_table
from penchant.datamodules.reading.table import ArrowTable, NoRows, OneColumn, Table
from penchant.datamodules.reading.text import open_text
from penchant.errors import InputError

VISITOR = "visitor"  # the id of the one user of a history that names none


def read_more(
    source: Any,
    trained: DataSettings,
    feedback: Feedback,
    *,
    may_be_empty: bool = False,
    visitor: bool = False,
    shape: tuple[int, int] | None = None,
    **columns: Any,
) -> Reading:
    """Read rows as the training data was read or, failing that, as a plain table.

    Args:
        source: Anything that `data.path` takes, or a list of rows, or a dict of columns.
        trained: The settings that the model keeps.
        feedback: What the model learns from.
        may_be_empty: Whether a source with no rows gives a `Reading` with no rows, and not an error.
        visitor: Whether a table with no user column is the history of one user, whose id is `VISITOR`. Its items
            may be titles, which the caller looks up.
        shape: The model's (users, items), so that a matrix that is the wrong way round is refused.
        columns: Overrides for `data.columns`.
    """
    if isinstance(source, list | tuple | dict):
        source = _frame(source)
    if shape and hasattr(source, "tocoo"):
        _refuse_transposed(source.shape, shape)
    try:
        return _first_reading(source, trained, feedback, visitor, columns)
    except NoRows:
        if not may_be_empty:
            raise
    nobody, numbers = Ids(pa.array([], pa.string())), np.empty(0, np.int32)
    label = str(source) if isinstance(source, str | os.PathLike) else "the table"
    return Reading(label, nobody, nobody, Rows(numbers, numbers, np.empty(0, np.float32)))


def _frame(source: list | tuple | dict) -> pd.DataFrame:
    try:
        return pd.DataFrame(source)
    except ValueError as error:
        raise InputError(f"The {type(source).__name__} is not a table of users and items: {error}.") from None


def _first_reading(
    source: Any, trained: DataSettings, feedback: Feedback, visitor: bool, columns: dict[str, Any]
) -> Reading:
    if isinstance(source, pd.DataFrame) and source.empty:
        raise NoRows("The table has no rows.")
    table = trained.model_copy(update={"format": "table", "header": None})
    by_names = table.with_columns(**dict.fromkeys(dict(trained.columns)))
    if by_names != trained and _names_user_and_item(source, by_names):  # which outranks positions and formats
        trained = table.with_columns(
            **{role: None for role in ("user", "item") if isinstance(getattr(table.columns, role), int)}
        )
    choices = [trained, trained.with_columns(time=None), by_names]
    attempts = [settings for n, settings in enumerate(choices) if settings not in choices[:n]]
    failures = []
    for settings in attempts:
        try:
            return read(source, settings.with_columns(**columns), feedback)
        except NoRows:
            raise
        except InputError as failure:
            failures.append(failure)
    if visitor and (rows := _as_one_visitor(source, by_names)) is not None:
        item = "item" if "item" in rows.column_names else None
        reading = read(rows, by_names.with_columns(item=item, **columns), feedback)
        return replace(reading, label=str(source)) if isinstance(source, str | os.PathLike) else reading
    raise failures[0]


def _as_one_visitor(source: Any, settings: DataSettings) -> pa.Table | None:
    """The table with a user column added, or None if it may have one already."""
    table = _open_list(source, settings)
    names = table.names or []
    if named_for("user", names) or (not names and table.width > 1) or (item := _item_column(table)) is None:
        return None
    rows = table.read({"item" if n == item else table.name(n): n for n in range(table.width)})
    return rows.append_column("user", pa.repeat(VISITOR, len(rows)))


def _names_user_and_item(source: Any, settings: DataSettings) -> bool:
    try:
        return {"user", "item"} <= set(open_table(source, settings).names or [])
    except InputError:
        return False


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
    return read_more(source, as_pairs, "implicit", value=False, event=False)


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
        return read_more(source, settings, "implicit", value=False, time=False, event=False)
    except NoRows:
        table = None if hasattr(source, "tocoo") else _open_list(source, settings)
        if table is not None and not named_for("user", table.names or []):
            return []
        return read_more([], settings, "implicit", may_be_empty=True)
    except InputError as error:
        table = _open_list(source, settings)
        may_have_users = named_for("user", table.names) if table.names else table.width > 1
        if may_have_users or (item := _item_column(table)) is None:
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


def read_time(time: Any) -> float:
    """Unix seconds, from a number of them, a datetime or ISO text."""
    try:
        is_number = isinstance(time, Real) or str(time).replace(".", "", 1).isdigit()
        return (
            pd.Timestamp(float(time), unit="s").timestamp()
            if is_number
            else pd.to_datetime(time, utc=True, format="ISO8601").timestamp()
        )
    except ValueError, TypeError, OverflowError:
        raise InputError(f"time={time} is not valid. Use Unix seconds, or the form 2024-03-14 09:30.") from None
