"""Lines of `user item item ...`."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from penchant.datamodules.ids import Ids
from penchant.datamodules.reading.lines import line_chunks
from penchant.datamodules.rows import Rows
from penchant.errors import InputError


def read_lists(files: list[Path], encoding: str) -> tuple[Ids, Ids, Rows, int]:
    """Also returns how many lines had a user and no item."""
    chunks = [lines for file in files for lines, _ in line_chunks(file, encoding)]
    lines = pc.utf8_split_whitespace(pa.chunked_array(chunks, pa.string()))
    full = lines.filter(pc.greater(pc.list_value_length(lines), 1))
    if not len(full):
        raise InputError(
            f"{files[0]} has no rows. With data.format=adjacency, a line is a user and their items, between spaces."
        )
    listed = pc.list_slice(full, 1)
    (users, owners), (items, item_numbers) = Ids.encode(pc.list_element(full, 0)), Ids.encode(pc.list_flatten(listed))
    return users, items, Rows(owners.repeat(pc.list_value_length(listed)), item_numbers), len(lines) - len(full)
