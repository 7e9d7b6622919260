"""`data.items`: a row for each item, with its title, features and other columns. `data.users` is read alike."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

# Titles and columns are read while serving, which must not wait for torch.
lazy import torch

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.items import ItemMetadata
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading.cells import Cells
from penchant.datamodules.reading.header import is_total, plain
from penchant.datamodules.reading.item_cells import ItemCells, as_text
from penchant.datamodules.reading.item_roles import guessed_key, roles_of, stated_roles
from penchant.datamodules.reading.kddcup_items import read_parents
from penchant.datamodules.reading.sources import open_table
from penchant.errors import InputError
lazy from penchant.datamodules.data.taxonomy import build_taxonomy

MAX_FEATURES = 1024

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
    text: list[ItemCells] = field(default_factory=list)
    vector: list[ItemCells] = field(default_factory=list)
    stated: frozenset[str] = frozenset()  # the columns whose roles the settings gave

    def column(self, name: str) -> ItemCells | None:
        """The column of that name or, failing that, of that name in another case or spacing."""
        alike = [cells for cells in self.cells if plain(cells.name) == plain(name)]
        return min(alike, key=lambda cells: cells.name != name, default=None)

    def refuse_conflict(self, name: str) -> None:
        if name in self.conflicts:
            raise InputError(self.conflicts[name])

    @property
    def roles(self) -> dict[str, str]:
        """The names of the columns that were taken for each role."""
        columns: dict[str, Sequence[ItemCells | None]] = {
            "id": [self.key],
            "title": [self.title],
            "features": self.features,
            "text": self.text,
            "vector": self.vector,
        }
        names = {role: [cells.name for cells in listed if cells] for role, listed in columns.items()}
        return {role: "+".join(listed) for role, listed in (names | {"parents": list(self.parents)}).items() if listed}

    @property
    def other_columns(self) -> list[str]:
        """The names of the columns that have no role."""
        used = [self.key, self.title, *self.features, *self.text, *self.vector]
        return [cells.name for cells in self.cells if cells not in used and cells.name not in self.parents]

    @property
    def unread_numbers(self) -> dict[str, int]:
        """For each numeric feature, how many cells hold a word, and so count as missing."""
        return {cells.name: len(cells.words) for cells in self.features if cells.is_numeric and len(cells.words)}

    def titles_for(self, items: Ids) -> pa.Array | None:
        """The title of each of `items`, null for one that is not listed. None if the table has no titles."""
        return None if self.title is None else self.title.as_text().take(self._rows_of(items))

    def columns_for(self, items: Ids) -> pa.Table | None:
        """Every column but the vectors, with a row for each of `items`, and nulls for one that is not listed.

        A column is float64, bool, string or list<string>. The id and the title are always text.
        """
        return self._typed.take(self._rows_of(items)) if self.cells else None

    def metadata(self, items: Ids, with_features: bool, with_taxonomy: bool) -> ItemMetadata:
        """What a model keeps about `items`. Only features and the taxonomy need torch."""
        used = [cells.name for cells in self.features if with_features] + [
            name for name in self.parents if with_taxonomy
        ]
        for name in used:
            self.refuse_conflict(name)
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
            if cells in self.vector:
                continue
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


def read_items(
    source: Any, settings: DataSettings, noun: Literal["item", "user"] = "item", is_later: bool = False
) -> ItemReading:
    """Read an item table, or a user table.

    Args:
        source: A path or a table in memory. With `data.format=kddcup`, also the folder that holds trackData1.txt.
        settings: Its `item_columns` or `user_columns`, `encoding` and `decimal` are used.
        noun: What a row describes.
        is_later: Whether it is given to a trained model, and so may lack columns that the settings name.
    """
    if noun == "item" and settings.format == "kddcup" and not str(source).endswith((".csv", ".tsv", ".parquet")):
        ids, parents = read_parents(source, settings.encoding)
        return ItemReading(str(source), ids, parents={"parent": parents}, shared_ids=True)
    table = open_table(source, settings.model_copy(update={"header": None}))
    stated = stated_roles(table, settings.item_columns if noun == "item" else settings.user_columns, noun, is_later)
    key = stated.pop("id")[0] if "id" in stated else guessed_key(table, noun)
    read = table.read({noun if n == key else str(n): n for n in range(table.width)})
    if not len(read):
        raise InputError(f"{table.label} has no rows.")
    listed = Cells(table, noun, read[noun])
    ids, numbers = listed.ids_or_blanks()
    if len(ids) > 1 and is_total(str(read[noun][-1].as_py())):
        ids, renumbered = ids.only(np.arange(len(ids)) != numbers[-1])
        numbers = np.where(numbers < 0, -1, renumbered[numbers])
    if 2 * (blank := numbers < 0).sum() >= len(numbers):
        listed.refuse(blank, "is not an id", f"Set data.{noun}_columns.id if this is the wrong column")
    first = np.unique(numbers, return_index=True)[1][int(blank.any()) :]
    cells = [ItemCells(table, n, column, first, settings.decimal) for n, column in enumerate(read.columns)]
    roles = roles_of(table, cells, key, stated, noun)
    title = roles["title"]
    conflicts = {}
    for n in set().union(*roles.values()) if len(first) + blank.sum() < len(numbers) else ():
        differs = (as_text(read.column(n)).to_numpy() != cells[n].text.to_numpy()[numbers]) & ~blank
        try:
            listed.refuse(differs, f"is listed again, with another {cells[n].name}. Keep one row for each {noun}")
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
        [cells[n] for n in roles["features"]],
        {cells[n].name: cells[n].categories() for n in roles["parents"]},
        settings.item_columns.shared_ids,
        int(blank.sum()),
        conflicts,
        [cells[n] for n in roles["text"]],
        [cells[n] for n in roles["vector"]],
        frozenset(cells[n].name for columns in stated.values() for n in columns),
    )
