"""Reads interactions from any source, with one reader for each `data.format` and one for scipy matrices."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.limits import MAX_IDS, require_count, require_room_for_rows
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.reading import kddcup
from penchant.datamodules.reading.adjacency import read_lists
from penchant.datamodules.reading.cells import MAX_VALUE, cells_of
from penchant.datamodules.reading.pairs import column_notes, read_pairs
from penchant.datamodules.reading.result import Notes, Reading
from penchant.datamodules.reading.roles import triple_roles
from penchant.datamodules.reading.sources import files_of, open_table
from penchant.datamodules.reading.table import NoRows
from penchant.datamodules.reading.unrated import settle_unrated
from penchant.datamodules.reading.wide import read_wide
from penchant.errors import InputError


def read(
    source: Any,
    settings: DataSettings,
    feedback: Feedback,
    every_row: bool = False,
    any_unrated: bool = False,
    many_guests: bool = False,
) -> Reading:
    """Read interactions.

    Args:
        source: A path, a table in memory, or a scipy users × items matrix.
        settings: The `data.*` settings.
        feedback: What the model learns from. Ratings and labels need a column of values.
        every_row: Whether to refuse a row with no user, item or time, where it would otherwise be dropped.
        any_unrated: Whether to accept blank values in half of the rows or more, as in one person's diary.
        many_guests: Whether to accept any share of rows with no user, short of all, as in one day of a shop's orders.

    Returns:
        The rows and their ids, with notes on how they were read.
    """
    reading = _read_format(source, settings, feedback, every_row, many_guests)
    reading = settle_unrated(reading, settings, feedback, any_unrated)
    values = reading.rows.values
    if feedback == "implicit":
        return reading
    if values is None:
        remedy = "Choose a model for implicit feedback, such as ials"
        if unused := reading.notes.unused:
            remedy += f", or set data.columns.value to one of: {', '.join(unused[:20])}"
        raise InputError(f"This model learns {feedback}, but {reading.label} has no column of values. {remedy}.")
    if feedback == "labels" and settings.min_value is not None:
        return replace(reading, rows=replace(reading.rows, values=(values >= settings.min_value).astype(np.float32)))
    if feedback == "labels" and (odd := (values != 0) & (values != 1)).any():
        where = reading.where(int(odd.argmax()))
        remedy = "Set data.min_value to the lowest value that means 1, or choose a rating model, such as mf."
        raise InputError(f"{where}: the label {values[odd.argmax()]:g} is neither 0 nor 1. {remedy}")
    return reading


def refuse_unused_columns(settings: DataSettings) -> None:
    """`data.columns` is for tables, and must not be ignored by another format."""
    for role, column in settings.columns:
        is_used = settings.format == "table" or (settings.format, role) == ("wide", "user")
        if column is not None and column is not False and not is_used:
            raise InputError(
                f"data.columns.{role} does not apply to data.format={settings.format}. Remove one of them."
            )


def _read_format(
    source: Any, settings: DataSettings, feedback: Feedback, every_row: bool, many_guests: bool
) -> Reading:
    if hasattr(source, "tocoo"):
        return _read_matrix(source)
    if settings.format in ("adjacency", "sequences", "kddcup") and hasattr(source, "__arrow_c_stream__"):
        raise InputError(f"data.format={settings.format} is for text files. For a table, set data.format=table.")
    match settings.format:
        case "table":
            return read_pairs(source, settings, feedback, every_row, many_guests)
        case "wide":
            return read_wide(source, settings, feedback)
        case "adjacency" | "sequences":
            users, items, rows, dropped = read_lists(files_of(source), settings)
            return Reading(str(source), users, items, rows, dropped=dropped)
        case "triples":
            return _read_triples(source, settings)
        case "kddcup":
            return _read_kddcup(source, settings)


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
    rows = Rows(user_numbers, item_numbers, others=others)
    return Reading(table.label, users, items, rows, column_notes(table, roles), dropped=table.dropped)


def _read_kddcup(source: Any, settings: DataSettings) -> Reading:
    path, *others = files_of(source)
    if others:
        raise InputError(f"With data.format=kddcup, give one file, such as {path}, and not {source}.")
    users, items, rows = kddcup.read_ratings(path, settings.encoding)
    return Reading(str(path), users, items, rows, Notes({} if rows.values is None else {"value": "score"}))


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
