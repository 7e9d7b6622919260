"""`data.items`: a row for each item, with its title, its features, its taxonomy parents and any other columns."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

# Titles and columns are read while serving, which must not wait for torch.
lazy import torch

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.items import ItemMetadata
from penchant.datamodules.data.settings import DataSettings, ItemColumns
from penchant.datamodules.reading.cells import Cells
from penchant.datamodules.reading.header import CATEGORIES, is_total, last_word, named_for, plain, stem
from penchant.datamodules.reading.item_cells import PARENTS, ItemCells, as_text
from penchant.datamodules.reading.kddcup_items import read_parents
from penchant.datamodules.reading.sources import open_table
from penchant.datamodules.reading.table import Table
from penchant.errors import InputError
lazy from penchant.datamodules.data.taxonomy import build_taxonomy

MAX_FEATURES = 1024
LABELS = CATEGORIES | {"brand", "department", "subcategory", "type"}  # last words of columns that are features

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ItemReading:
    """An item table, with its rows in the order of `ids`."""

    label: str
    ids: Ids
    cells: list[ItemCells] = field(default_factory=list)  # every column
    key: ItemCells | None = None
    title: ItemCells | None = None
    features: list[ItemCells] = field(default_factory=list)
    parents: dict[str, pd.Series] = field(default_factory=dict)  # column → each parent, indexed by its child's number
    shared_ids: bool | None = None
    dropped: int = 0  # rows with no id, and a last row of totals
    conflicts: dict[str, str] = field(default_factory=dict)  # column → the error to raise if a model uses it

    @property
    def roles(self) -> dict[str, str]:
        """The names of the columns that were taken for each role."""
        columns: dict[str, Sequence[ItemCells | None]] = {
            "id": [self.key],
            "title": [self.title],
            "features": self.features,
        }
        names = {role: [cells.name for cells in listed if cells] for role, listed in columns.items()}
        return {role: "+".join(listed) for role, listed in (names | {"parents": list(self.parents)}).items() if listed}

    @property
    def other_columns(self) -> list[str]:
        """The names of the columns that have no role."""
        used = [self.key, self.title, *self.features]
        return [cells.name for cells in self.cells if cells not in used and cells.name not in self.parents]

    @property
    def unread_numbers(self) -> dict[str, int]:
        """For each numeric feature, how many cells hold a word, and so count as missing."""
        return {cells.name: len(cells.words) for cells in self.features if cells.is_numeric and len(cells.words)}

    def titles_for(self, items: Ids) -> pa.Array | None:
        """The title of each of `items`, null for one that is not listed. None if the table has no titles."""
        return None if self.title is None else self.title.as_text().take(self._rows_of(items))

    def columns_for(self, items: Ids) -> pa.Table | None:
        """Every column, with a row for each of `items`, and nulls for one that is not listed.

        A column is float64, bool, string or list<string>. The id and the title are always text.
        """
        return self._typed.take(self._rows_of(items)) if self.cells else None

    def metadata(self, items: Ids, with_features: bool, with_taxonomy: bool) -> ItemMetadata:
        """What a model keeps about `items`. Only features and the taxonomy need torch."""
        used = [cells.name for cells in self.features if with_features] + [
            name for name in self.parents if with_taxonomy
        ]
        for name in (name for name in used if name in self.conflicts):
            raise InputError(self.conflicts[name])
        rows, features = self.ids.find(items.values), self._features() if with_features else {}
        matrix = taxonomy = None
        if features:
            matrix = torch.from_numpy(np.stack(list(features.values()), 1)[rows] * (rows >= 0)[:, None])
        if with_taxonomy and self.parents:
            taxonomy = build_taxonomy(self.ids, self.parents, self.shared_ids, items)
        return ItemMetadata(self.titles_for(items), matrix, tuple(features), taxonomy, self.columns_for(items))

    def _rows_of(self, items: Ids) -> pa.Array:
        rows = self.ids.find(items.values)
        return pa.array(rows, mask=rows < 0)

    @cached_property
    def _typed(self) -> pa.Table:
        columns: dict[str, pa.Array] = {}
        for position, cells in enumerate(self.cells):
            name = cells.name if cells.name and cells.name not in columns else f"column {position}"
            text = self.ids.text if cells is self.key else cells.as_text() if cells is self.title else None
            columns[name] = cells.typed() if text is None else text
        return pa.table(columns)

    def _features(self) -> dict[str, np.ndarray]:
        """Numbers beyond ±1 are scaled to 0 to 1, and a missing one is the mean. A category is 0 or 1."""
        features: dict[str, np.ndarray] = {}
        members: dict[str, np.ndarray] = {}
        for cells in self.features:
            if cells.is_numeric:
                numbers = np.where(np.isnan(cells.numbers()), np.nanmean(cells.numbers()), cells.numbers())
                if np.abs(numbers).max() > 1:
                    numbers = (numbers - numbers.min()) / (np.ptp(numbers) or 1)
                features[cells.name] = numbers.astype(np.float32)
            else:
                listed = cells.categories()
                members |= {f"{cells.name}={name}": rows.index.to_numpy() for name, rows in listed.groupby(listed)}
        if len(members) > MAX_FEATURES:
            log.warning(f"{self.label} has {len(members):,} categories. Keeping the {MAX_FEATURES:,} most common.")
        for name in sorted(members, key=lambda name: -len(members[name]))[:MAX_FEATURES]:
            features[name] = np.zeros(len(self.ids), np.float32)
            features[name][members[name]] = 1
        return features


def read_items(source: Any, settings: DataSettings) -> ItemReading:
    """Read an item table.

    Args:
        source: A path or a table in memory. With `data.format=kddcup`, also the folder that holds trackData1.txt.
        settings: Its `item_columns`, `encoding` and `decimal` are used.
    """
    if settings.format == "kddcup" and not str(source).endswith((".csv", ".tsv", ".parquet")):
        ids, parents = read_parents(source, settings.encoding)
        return ItemReading(str(source), ids, parents={"parent": parents}, shared_ids=True)
    table, given = open_table(source, settings.model_copy(update={"header": None})), settings.item_columns
    key = _key(table, given)
    read = table.read({"item" if n == key else str(n): n for n in range(table.width)})
    if not len(read):
        raise InputError(f"{table.label} has no rows.")
    listed = Cells(table, "item", read["item"])
    ids, numbers = listed.ids_or_blanks()
    if len(ids) > 1 and is_total(str(read["item"][-1].as_py())):
        ids, renumbered = ids.only(np.arange(len(ids)) != numbers[-1])
        numbers = np.where(numbers < 0, -1, renumbered[numbers])
    if 2 * (blank := numbers < 0).sum() >= len(numbers):
        listed.refuse(blank, "is not an id", "Set data.item_columns.id if this is the wrong column")
    first = np.unique(numbers, return_index=True)[1][int(blank.any()) :]
    cells = [ItemCells(table, n, column, first, settings.decimal) for n, column in enumerate(read.columns)]
    title, features, parents = _roles(table, cells, key, given)
    conflicts = {}
    for n in {*title, *features, *parents} if len(first) + blank.sum() < len(numbers) else ():
        differs = (as_text(read.column(n)).to_numpy() != cells[n].text.to_numpy()[numbers]) & ~blank
        try:
            listed.refuse(differs, f"is listed again, with another {cells[n].name}. Keep one row for each item")
        except InputError as error:
            if n in title:
                raise
            conflicts[cells[n].name] = str(error)
    return ItemReading(
        table.label,
        ids,
        cells,
        cells[key],
        cells[title[0]] if title else None,
        [cells[n] for n in features],
        {cells[n].name: cells[n].categories() for n in parents},
        given.shared_ids,
        int(blank.sum()),
        conflicts,
    )


def _stated(table: Table, given: ItemColumns, role: str) -> list[int] | None:
    columns = getattr(given, role)
    columns = columns if columns is None or isinstance(columns, list) else [columns]
    return columns and [table.position(column, f"data.item_columns.{role}") for column in columns]


def _key(table: Table, given: ItemColumns) -> int:
    """The column of ids: the first, unless only a later one is named like an id."""
    names = table.names or []
    first_is_id = named_for("item", names[:1]) or named_for("id", names[:1])
    named = [] if first_is_id else named_for("id", names) or named_for("item", names)
    keys = _stated(table, given, "id") or named or [0]
    if len(keys) > 1:
        raise table.unclear(f"several columns could be the item's id. Set one, as in data.item_columns.id={keys[0]}")
    return keys[0]


def _roles(table: Table, cells: list[ItemCells], key: int, given: ItemColumns) -> tuple[list[int], ...]:
    """The title, feature and parent columns. A URL, a name or an id is never guessed to be a feature."""
    names = [each.name for each in cells]
    rest = [n for n, each in enumerate(cells) if n != key and (each.text != "").any()]
    title_names = "title", "name", "movietitle", f"{stem(names[key])}name", f"{stem(names[key])}title"
    if table.names:
        titles = [n for n in rest if plain(names[n]) in title_names]
    else:
        titles = [n for n in rest[:1] if not cells[n].is_numeric]
    title = (_stated(table, given, "title") or titles)[:1]
    rest = [n for n in rest if n not in title]
    if table.names:
        no_ids = [n for n in rest if plain(names[n]) and not plain(names[n]).endswith(("id", "isbn", "index"))]
        # RecBole marks a column of categories with ":token".
        features = [n for n in no_ids if cells[n].is_numeric or ":token" in names[n]]
        features = sorted(
            {*features, *(n for n in rest if stem(names[n]) in CATEGORIES or last_word(names[n]) in LABELS)}
        )
        parents = [n for n in rest if stem(names[n]) in PARENTS]
    else:
        parents = [n for n in rest if any("|" in cell for cell in table.sample(n))]
        features = [n for n in rest if n in parents or cells[n].text.isin(["", "0", "1"]).all()]
    stated_features, stated_parents = _stated(table, given, "features"), _stated(table, given, "parents")
    return (
        title,
        features if stated_features is None else stated_features,
        parents if stated_parents is None else stated_parents,
    )
