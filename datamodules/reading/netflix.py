"""The layout of the Netflix Prize: a line `item:`, and below it that item's lines of `user,rating,date`."""

import re
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from penchant.datamodules.reading.header import is_plain_header
from penchant.datamodules.reading.lines import line_chunks
from penchant.datamodules.reading.streams import open_text
from penchant.datamodules.reading.table import ArrowTable
from penchant.errors import InputError

ITEM_LINE = r"^[^\s,]*\d:$"


def has_item_lines(path: Path, encoding: str) -> bool:
    with open_text(path, encoding) as text:
        first, second = text.readline(1000).strip(), text.readline(1000).strip()
    return bool(re.match(ITEM_LINE, first) and second and not is_plain_header(re.split(r"[,;\t|]", second)))


class NetflixTable(ArrowTable):
    """The rating and the date may be absent throughout, as in the probe and qualifying files."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.encoding = path, encoding
        names: list[str] = []
        pieces, items = [], pa.array([""])
        for lines, numbers in line_chunks(path, encoding):
            is_item = np.asarray(pc.match_substring_regex(lines, ITEM_LINE))
            # The first rows of a chunk belong to the last item of the chunk before.
            items = pa.concat_arrays([items[-1:], pc.utf8_rtrim(lines.filter(is_item), ":")])
            fields = pc.split_pattern(lines.filter(~is_item), ",")
            if not len(fields):
                continue
            names = names or _names(fields[0].as_py())
            if (bad := np.asarray(pc.list_value_length(fields)) != len(names)).any():
                line = numbers[~is_item][bad.argmax()]
                raise InputError(f"{path}, line {line}: expected `item:` or `{','.join(names)}`.")
            columns = {name: pc.list_element(fields, n).dictionary_encode() for n, name in enumerate(names)}
            owners = pa.DictionaryArray.from_arrays(is_item.cumsum(dtype=np.int32)[~is_item], items)
            pieces.append(pa.table({"item": owners, **columns}))
        super().__init__(pa.concat_tables(pieces) if pieces else pa.table({"user": [], "item": []}), str(path))

    def locate(self, row: int) -> str:
        with open_text(self.path, self.encoding) as text:
            lines = (n for n, line in enumerate(text, 1) if line.strip() and not re.match(ITEM_LINE, line.strip()))
            return f"{self.label}, line {next(islice(lines, row, None), 'unknown')}"


def _names(fields: list[str]) -> list[str]:
    return ["user", "date"] if len(fields) == 2 and len(fields[1]) >= 8 else ["user", "rating", "date"][: len(fields)]
