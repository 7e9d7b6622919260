"""The map between users' ids and dense numbers."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray


class Ids:
    """Id number `n` is `values[n]`. Ids keep their type but are compared as text, so 196 finds "196"."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values

    @classmethod
    def encode(cls, column: pa.ChunkedArray) -> tuple[Ids, ndarray]:
        """The distinct ids, and each row's number. They are sorted, so row order changes nothing."""
        found, places = distinct_cells(column)
        if is_text(found):
            found = pc.utf8_trim_whitespace(found.cast(pa.string()))
        distinct = _as_typed(found.unique())
        keys = {"length": pc.binary_length(distinct)} if is_text(distinct) else {}  # "9" before "10"
        table = pa.table({**keys, "id": distinct})
        ids = cls(distinct.take(pc.sort_indices(table, [(key, "ascending") for key in table.column_names])))
        numbers, rows = pc.index_in(_as_typed(found), ids.values).to_numpy(), np.empty(len(places), np.int32)
        for piece in _pieces(len(places)):
            numbers.take(places[piece], out=rows[piece], mode="clip")
        return ids, rows

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def text(self) -> pa.Array:
        return self.values.cast(pa.string())

    @cached_property
    def _number_of(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.text.to_pylist())}

    def find(self, ids: Sequence[Any] | ndarray | pa.Array) -> ndarray:
        """The number of each id, or −1."""
        ids = pa.array(ids) if isinstance(ids, ndarray) else ids
        if isinstance(ids, pa.Array):
            text = ids.cast(pa.string())
            if 20 * len(ids) > len(self):  # Arrow hashes every one of our ids again, which only many lookups repay
                return pc.index_in(text, self.text).fill_null(-1).to_numpy()
            ids = text.to_pylist()
        return np.array([self._number_of.get(_as_text(each), -1) for each in ids], np.int32)

    def extended(self, other: Ids) -> tuple[Ids, ndarray]:
        """These ids followed by the new ones among `other`, and the number that each of `other` has there."""
        numbers = self.find(other.values).copy()
        new = numbers < 0
        if not new.any():
            return self, numbers
        numbers[new] = len(self) + np.arange(new.sum())
        theirs = other.text.filter(new)
        with suppress(pa.ArrowException):  # ours keep their type if the new ones fit it, as "7" does and "007" does not
            if (typed := theirs.cast(self.values.type)).cast(pa.string()) == theirs:
                return Ids(pa.concat_arrays([self.values, typed])), numbers
        return Ids(pa.concat_arrays([self.text, theirs])), numbers

    def __getitem__(self, numbers: ndarray) -> pd.Series:
        return self.values.take(numbers).to_pandas()


def _pieces(count: int) -> Iterator[slice]:
    """NumPy widens an array of indices before it uses it, which is cheap only while that stays in cache."""
    return (slice(start, start + 2**16) for start in range(0, count, 2**16))


def distinct_cells(column: pa.ChunkedArray) -> tuple[pa.Array, ndarray]:
    """Each cell that occurs, once, and each row's place among them."""
    coded = pc.dictionary_encode(column)
    coded = coded.chunk(0) if coded.num_chunks == 1 else coded.combine_chunks()
    cells, places = coded.dictionary, np.asarray(coded.indices, np.int32)
    occurs = np.zeros(len(cells), bool)
    for piece in _pieces(len(places)):
        occurs[places[piece]] = True
    return (cells, places) if occurs.all() else (cells.filter(occurs), (occurs.cumsum(dtype=np.int32) - 1)[places])


def is_text(values: pa.Array | pa.ChunkedArray) -> bool:
    return values.type in (pa.string(), pa.large_string(), pa.string_view())


def _as_typed(values: pa.Array) -> pa.Array:
    """Whole floats are integers that passed through a column with gaps."""
    if (
        pa.types.is_floating(values.type)
        and np.all(np.abs(values.to_numpy()) < 2**53)
        and not np.any(values.to_numpy() % 1)
    ):
        return values.cast(pa.int64())
    return values


def _as_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float | np.floating) and value.is_integer() else value).strip()
