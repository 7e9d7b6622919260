"""The taxonomy of KDD Cup 2011: trackData holds `track|album|artist|genre|...` and albumData `album|artist|...`."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.reading.lines import line_chunks
from penchant.errors import InputError


def read_parents(source: Any, encoding: str) -> tuple[Ids, pd.Series]:
    """The ids, and each parent indexed by its child's number. `source` is either file, or their folder."""
    path = Path(source).expanduser()
    pattern = "*Data*.txt" if path.is_dir() else path.name.replace("track", "*").replace("album", "*")
    files = [
        each
        for each in sorted((path if path.is_dir() else path.parent).glob(pattern))
        if each.name.startswith(("track", "album"))
    ]
    if not files:
        raise InputError(
            f"With data.format=kddcup, data.items is the folder that holds trackData1.txt, which {path} is not."
        )
    lines = pa.chunked_array([lines for each in files for lines, _ in line_chunks(each, encoding)], pa.string())
    if not len(lines):
        raise InputError(f"{files[0]} is empty.")
    fields = pc.split_pattern(lines, "|")
    ids, children = Ids.encode(pc.list_element(fields, 0))
    listed = pc.list_slice(fields, 1)
    parents = pd.Series(pc.list_flatten(listed).to_pandas().array, children.repeat(pc.list_value_length(listed)))
    return ids, parents[~parents.isin(["None", ""])]
