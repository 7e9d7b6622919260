"""Lines of `user item item ...`, between spaces, commas or semicolons: the formats adjacency and sequences."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from penchant.datamodules.data.ids import ROUNDED_REMEDY, Ids
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading.header import stem
from penchant.datamodules.reading.lines import line_chunks
from penchant.datamodules.reading.table import NoRows
from penchant.errors import InputError


def _lines(file: Path, settings: DataSettings) -> list[pa.Array]:
    """Each line as its ids."""
    chunks = [lines for lines, _ in line_chunks(file, settings.encoding)]
    for mark in ",;":
        chunks = [pc.replace_substring(lines, mark, " ") for lines in chunks]
    return [pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines)) for lines in chunks if len(lines)]


def _is_header(cells: list[str]) -> bool:
    return len(cells) == 2 and stem(cells[0]) == "user" and stem(cells[1].removesuffix("s")) == "item"


def read_lists(files: list[Path], settings: DataSettings) -> tuple[Ids, Ids, Rows, dict[str, int]]:
    """The users, the items, the rows, and how many lines were left out for each reason.

    In sequences, a row's time is its position from 0. A second line for a user carries on from the first.
    """
    chunks: list[pa.Array] = []
    headers = 0
    for first, *rest in filter(None, (_lines(file, settings) for file in files)):
        has_header = _is_header(first[0].as_py()) if settings.header is None else settings.header
        chunks, headers = [*chunks, first[int(has_header) :], *rest], headers + has_header
    lines = pa.chunked_array(chunks, pa.list_(pa.string()))
    full = lines.filter(pc.greater(pc.list_value_length(lines), 1))
    if not len(full):
        raise NoRows(
            f"{files[0]} has no rows. With data.format={settings.format}, a line is a user and their items, "
            "between spaces."
        )
    listed = pc.list_slice(full, 1)
    (users, owners), (items, item_numbers) = Ids.encode(pc.list_element(full, 0)), Ids.encode(pc.list_flatten(listed))
    for role, ids in (("user", users), ("item", items)):
        if (rounded := ids.rounded()).any():
            raise InputError(f"{files[0]}: the {role} {ids.values[int(rounded.argmax())]} {ROUNDED_REMEDY}.")
    dropped = {"a header": headers, "with a user and no item": len(lines) - len(full)}
    rows = Rows(owners.repeat(pc.list_value_length(listed)), item_numbers)
    return users, items, rows if settings.calendar else rows.in_positions(), dropped
