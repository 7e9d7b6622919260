"""The items as users name them: by id, by title, and by the columns of the item table."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from penchant.datamodules.data.ids import Ids
from penchant.errors import InputError, suggest
from penchant.serving.results import Columns, Taken
lazy from penchant.datamodules.reading.item_table import ItemReading


class Catalog:
    """`read_columns` gives the item table, with a row for each id. Most questions never need it."""

    def __init__(self, ids: Ids, titles: pa.Array | None, read_columns: Callable[[], pa.Table | None]) -> None:
        self.ids, self.titles, self._read_columns = ids, titles, read_columns
        self._groups: dict[str, ndarray] = {}

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def columns(self) -> pa.Table | None:
        return self._read_columns()

    def with_table(self, table: ItemReading, keep_missing: bool = False) -> Catalog:
        """With the titles and columns of a fresh item table.

        An item that the table lacks has no value in those columns, as suits a list of what is in stock. With
        `keep_missing` it keeps the values that it had, as suits a list of new items.
        """
        if not (listed := table.ids.find(self.ids.values) >= 0).any():
            raise InputError(f"{table.label} has none of the model's items. Its ids look like {table.ids.text[0]}.")
        titles, fresh = table.titles_for(self.ids), table.columns_for(self.ids)
        if titles is not None and self.titles is not None:
            titles = pc.coalesce(titles, self.titles)
        old, new = ({name: t[name] for name in t.column_names} if t else {} for t in (self.columns, fresh))
        for name in old.keys() & new.keys() if keep_missing and not listed.all() else ():
            try:
                new[name] = pc.if_else(listed, *_of_one_type(new[name], old[name]))
            except pa.ArrowException:
                raise InputError(
                    f"The column {name} of {table.label} holds another kind of value than the model's. "
                    "Correct it, or list every item."
                ) from None
        columns = pa.table(old | new) if old or new else None
        return Catalog(self.ids, self.titles if titles is None else titles, lambda: columns)

    def column(self, name: Any, rule: str) -> pa.Array:
        """A column of the item table. `rule` is the argument that named it, for the message."""
        if self.columns is None:
            raise InputError(
                f"{rule} names the column {name}, but the model has no item table. "
                "Train with data.items, or give one now, as items= or --items."
            )
        if name not in (names := self.columns.column_names):
            raise InputError(f"{rule} names the column {name}, which the item table lacks. {suggest(str(name), names)}")
        return self.columns[name].combine_chunks()

    def groups(self, name: Any) -> ndarray:
        """Each item's values in a column, numbered from 0, as (items, most values of one item) padded with −1."""
        if name not in self._groups:
            items, values = listed_values(self.column(name, "max_per"))
            numbers = pc.dictionary_encode(values).indices.fill_null(-1).to_numpy()
            places = np.arange(len(items)) - items.searchsorted(items)
            groups = np.full((len(self), places.max(initial=0) + 1), -1, np.int32)
            groups[items, places] = numbers
            self._groups[name] = groups
        return self._groups[name]

    def matching(self, names: Sequence[Any] | ndarray | pa.Array) -> tuple[ndarray, ndarray]:
        """Each match of a name with an item: the name's position, and the item.

        Text that is no item's id may be a title, which several items can share. A number is never a title, since it
        may be the id of an item yet to come.
        """
        numbers = self.ids.find(names)
        positions, missed = np.flatnonzero(numbers >= 0), np.flatnonzero(numbers < 0).tolist()
        others = (names[n].as_py() if isinstance(names, pa.Array) else names[n] for n in missed)
        texts = {n: name.strip() for n, name in zip(missed, others, strict=True) if isinstance(name, str)}
        titled = {n: text for n, text in texts.items() if not text.isdigit()}
        if not titled or self.titles is None:
            return positions, numbers[positions]
        by_title: dict[str, list[int]] = {}
        for item in np.flatnonzero(pc.is_in(self.titles, pa.array(titled.values(), self.titles.type))).tolist():
            by_title.setdefault(self.titles[item].as_py(), []).append(item)
        found = np.array([(at, item) for at, title in titled.items() for item in by_title.get(title, ())], np.int32)
        places, items = found.reshape(-1, 2).T
        return np.concatenate([positions, places]), np.concatenate([numbers[positions], items])

    def number(self, item: Any) -> int:
        """The one item with this id or title."""
        _, numbers = self.matching([item])
        if len(numbers) > 1:
            ids = ", ".join(map(str, self.ids[numbers[:5]]))
            raise InputError(f"{len(numbers):,} items have the title {item}. Give an id, such as one of {ids}.")
        if not len(numbers) and self.titles is not None and (titled := self.titles.index(str(item)).as_py()) >= 0:
            raise InputError(f"A number is taken as an id. The item with the title {item} is {self.ids.text[titled]}.")
        if not len(numbers):
            raise InputError(f"The model has no item {item}.")
        return int(numbers[0])

    def title_column(self, items: ndarray) -> Columns:
        """The `title` column of a result, if there are titles."""
        return {} if self.titles is None else {"title": Taken(self.titles, items)}


def _of_one_type(new: pa.ChunkedArray, old: pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
    """A few rows may not show a column's type: they may all look like numbers, or each hold one category."""
    kind = new.type if pa.types.is_list(new.type) else old.type

    def converted(column: pa.Array) -> pa.Array:
        if pa.types.is_list(kind) and column.type != kind:
            offsets = np.arange(len(column) + 1, dtype=np.int32)
            return pa.ListArray.from_arrays(offsets, column.cast(kind.value_type), mask=column.is_null())
        return column.cast(kind)

    return converted(new.combine_chunks()), converted(old.combine_chunks())


def listed_values(column: pa.Array) -> tuple[ndarray, pa.Array]:
    """Every value in a column, which may hold lists, after the row that it is in."""
    if pa.types.is_list(column.type):
        return pc.list_parent_indices(column).to_numpy(), column.flatten()
    return np.arange(len(column)), column
