"""The map between raw ids and dense numbers, and the one rule for when two ids are the same."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

WHOLE = r"^(-?(?:0|[1-9]\d*))(?:\.0+|,00?)$"  # an integer that was saved as a float, such as 1701.0
FRACTION = r"^-?\d+[.,]\d*[1-9]"
POWER_OF_TEN = r"^[1-9]e\+0\d$"  # R writes 100000 as 1e+05
EXPONENT = r"^-?\d([.,]\d+)?[eE]\+\d\d\d?$"  # a long number as a spreadsheet rounds it, such as 4.20137E+17
ROUNDED_REMEDY = "was stored as a number and has lost its last digits. Export the ids again, as text"


class Ids:
    """Id number `n` is `values[n]`. Ids keep their type but are compared as text: 196, "196" and "196.0" are one."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values

    @classmethod
    def encode(cls, column: pa.ChunkedArray) -> tuple[Ids, ndarray]:
        """The distinct ids of a column, and each row's number. The ids are sorted, so row order changes nothing."""
        is_uuid = isinstance(column.type, pa.UuidType)
        found, places = distinct_cells(column.cast(column.type.storage_type) if is_uuid else column)
        if is_uuid:
            found = pa.array([str(UUID(bytes=each)) for each in found.to_pylist()], pa.string())
        if is_text(found):
            found = _restored_integers(pc.utf8_trim_whitespace(found.cast(pa.string())))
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

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values.to_pylist())

    def __contains__(self, raw_id: Any) -> bool:
        return self._number(_as_text(raw_id)) >= 0

    @cached_property
    def text(self) -> pa.Array:
        return _text_of(self.values)

    @cached_property
    def _saved_as_floats(self) -> dict[str, int]:
        """The numbers of ids such as "2.0", by their integer form."""
        if not is_text(self.values):
            return {}
        numbers = np.flatnonzero(pc.match_substring_regex(self.values, WHOLE))
        return dict(zip(_without_zeros(self.values.take(numbers)).to_pylist(), numbers.tolist(), strict=True))

    @cached_property
    def _number_of(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.text.to_pylist())}

    def find(self, ids: Sequence[Any] | ndarray | pa.Array) -> ndarray:
        """The number of each id, or −1."""
        ids = pa.array(ids) if isinstance(ids, ndarray) and ids.dtype != object else ids
        if isinstance(ids, pa.Array) and 20 * len(ids) > len(self):
            # Arrow hashes all of our ids on each call, which pays only for many lookups.
            text = _text_of(ids)
            numbers = pc.index_in(text, self.text).fill_null(-1).to_numpy()
            if len(missed := np.flatnonzero(numbers < 0)):
                numbers, keys = numbers.copy(), _without_zeros(text.take(missed))
                if self._saved_as_floats or keys != text.take(missed):
                    numbers[missed] = pc.index_in(keys, _without_zeros(self.text)).fill_null(-1).to_numpy()
            return numbers
        asked = _text_of(ids).to_pylist() if isinstance(ids, pa.Array) else ids
        return np.array([self._number(_as_text(each)) for each in asked], np.int32)

    def _number(self, text: str) -> int:
        if (number := self._number_of.get(text)) is not None:
            return number
        key = re.sub(WHOLE, r"\1", text)
        return self._number_of[key] if key in self._number_of else self._saved_as_floats.get(key, -1)

    def only(self, kept: ndarray) -> tuple[Ids, ndarray]:
        """The ids that a mask marks, and each old id's new number, or −1."""
        return Ids(self.values.filter(kept)), np.where(kept, kept.cumsum(dtype=np.int32) - 1, np.int32(-1))

    def rounded(self) -> ndarray:
        """A mask of the ids that passed through a float too short for them, so that different ids became one."""
        if pa.types.is_floating(self.values.type):
            return ~_is_exact(self.values.to_numpy())
        if is_text(self.values) and pc.match_substring(self.values, "+").true_count:
            return np.asarray(pc.match_substring_regex(self.values, EXPONENT))
        return np.zeros(len(self), bool)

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
    """Slices to index in. NumPy copies an index array to int64, which is cheap only while it stays in cache."""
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


def _is_exact(floats: ndarray) -> ndarray:
    """Whether the type holds every integer of this size."""
    return np.abs(floats) < 2.0 ** (np.finfo(floats.dtype).nmant + 1)


def _as_typed(values: pa.Array) -> pa.Array:
    """Convert whole floats to integers. pandas turns a column of integers with gaps into floats."""
    if pa.types.is_floating(values.type) and _is_exact(floats := values.to_numpy()).all() and not np.any(floats % 1):
        return values.cast(pa.int64())
    return values


def _without_zeros(text: pa.Array) -> pa.Array:
    has_marks = pc.match_substring(text, ".0").true_count or pc.match_substring(text, ",0").true_count
    return pc.replace_substring_regex(text, WHOLE, r"\1") if has_marks else text


def _restored_integers(text: pa.Array) -> pa.Array:
    """Text ids with 1701 for 1701.0, unless ids such as 1.5 beside them show that the fraction matters."""
    if not pc.match_substring_regex(text, r"^-?\d+(?:[.,]0|e\+0)").true_count:
        return text
    if (is_power := pc.match_substring_regex(text, POWER_OF_TEN)).true_count:
        in_full = text.filter(is_power).cast(pa.float64()).cast(pa.int64()).cast(pa.string())
        text = pc.replace_with_mask(text, is_power, in_full)
    return text if pc.match_substring_regex(text, FRACTION).true_count else _without_zeros(text)


def _text_of(values: pa.Array) -> pa.Array:
    """Ids as a person would type them."""
    if isinstance(values.type, pa.UuidType) or pa.types.is_decimal(values.type):
        return pa.array(map(_as_text, values.to_pylist()), pa.string())
    return (values if values.null_count else _as_typed(values)).cast(pa.string())


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Decimal):
        return text.rstrip("0").rstrip(".") if "." in (text := f"{value:f}") else text
    return str(int(value) if isinstance(value, float | np.floating) and value.is_integer() else value).strip()
