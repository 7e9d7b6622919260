"""The ratings of KDD Cup 2011 (Yahoo! Music).

A block is `user|n`, then n lines of `item score day hh:mm:ss`. The score or the time may be absent throughout.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.reading.lines import line_chunks
from penchant.errors import InputError

HEADER = r"^[^\pZ\pC|]+\|\d{1,9}$"
ITEM, SCORE, TIME = r"^[^\pZ\pC|]+", r"\s+-?\d{1,9}(\.\d+)?", r"\s+\d{1,9}\s+\d\d?:\d\d:\d\d"
LAYOUTS = {4: ITEM + SCORE + TIME, 3: ITEM + TIME, 2: ITEM + SCORE, 1: ITEM}  # by their count of fields


def read_ratings(path: Path, encoding: str) -> tuple[Ids, Ids, Rows]:
    headers, header_lines, rows_before, items, values, times = [], [], [], [], [], []
    width = count = 0
    for lines, numbers in line_chunks(path, encoding):
        is_header = np.asarray(pc.match_substring_regex(lines, HEADER))
        headers.append(lines.filter(is_header))
        header_lines.append(numbers[is_header])
        rows_before.append(count + (~is_header).cumsum()[is_header])
        rows = lines.filter(~is_header)
        if not len(rows):
            continue
        fields = pc.ascii_split_whitespace(rows)
        width, count = width or min(len(fields[0]), 4), count + len(rows)
        if (bad := ~np.asarray(pc.match_substring_regex(rows, LAYOUTS[width] + "$"))).any():
            where = f"{path}, line {numbers[~is_header][bad.argmax()]}"
            raise InputError(f"{where}: expected `user|count`, or `item score day hh:mm:ss` as in the first row.")
        items.append(pc.list_element(fields, 0).dictionary_encode())
        if width % 2 == 0:
            values.append(pc.list_element(fields, 1).cast(pa.float32()))
        if width > 2:
            clock = np.asarray(pc.split_pattern(pc.list_element(fields, width - 1), ":").flatten().cast(pa.float64()))
            times.append(
                86_400 * np.asarray(pc.list_element(fields, width - 2).cast(pa.float64()))
                + clock.reshape(-1, 3) @ [3600, 60, 1]
            )
    if not count:
        raise InputError(f"{path} has no rows.")
    parts, starts = pc.split_pattern(pa.chunked_array(headers, pa.string()), "|"), np.concatenate(rows_before)
    if not len(starts) or starts[0]:
        raise InputError(f"{path} must start with a line `user|count`.")
    sizes = np.diff(starts, append=count)
    if (wrong := sizes != np.asarray(pc.list_element(parts, 1).cast(pa.int64()))).any():
        line = np.concatenate(header_lines)[wrong.argmax()]
        raise InputError(f"{path}, line {line}: {sizes[wrong.argmax()]} rows follow, which is not the count given.")
    users, user_numbers = Ids.encode(pc.list_element(parts, 0).filter(sizes > 0))
    item_ids, item_numbers = Ids.encode(pa.chunked_array(items))
    columns = [np.concatenate(chunks) if chunks else None for chunks in (values, times)]
    return users, item_ids, Rows(user_numbers.repeat(sizes[sizes > 0]), item_numbers, *columns)
