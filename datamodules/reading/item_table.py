"""`data.items`: titles, features and taxonomy parents."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.items import ItemMetadata
from penchant.datamodules.data.settings import DataSettings, ItemColumns
from penchant.datamodules.data.taxonomy import build_taxonomy
from penchant.datamodules.reading.cells import Cells
from penchant.datamodules.reading.header import CATEGORIES, looks_numeric, named_for, plain, stem
from penchant.datamodules.reading.sources import open_table
from penchant.datamodules.reading.table import Table
from penchant.errors import InputError

PARENTS = {"parent", "parents", "album", "artist"} | CATEGORIES
NO_VALUE = ["", "None", "(no genres listed)"]
MAX_FEATURES = 1024

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ItemReading:
    """An item table, with its columns in the order of `ids`."""

    label: str
    ids: Ids
    titles: pa.Array | None = None
    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    categories: dict[str, pd.Series] = field(default_factory=dict)  # a row for each (item number, category)
    parents: dict[str, pd.Series] = field(default_factory=dict)  # likewise
    shared_ids: bool | None = None
    columns: dict[str, str] = field(default_factory=dict)

    def metadata(self, items: Ids, with_features: bool, with_taxonomy: bool) -> ItemMetadata:
        rows = self.ids.find(items.values)
        titles = None if self.titles is None else self.titles.take(pa.array(rows, mask=rows < 0))
        features = self._features() if with_features else {}
        table = np.stack(list(features.values()), 1)[rows] * (rows >= 0)[:, None] if features else None
        taxonomy = (
            build_taxonomy(self.ids, self.parents, self.shared_ids, items) if with_taxonomy and self.parents else None
        )
        return ItemMetadata(titles, None if table is None else torch.from_numpy(table), tuple(features), taxonomy)

    def _features(self) -> dict[str, np.ndarray]:
        """Numbers beyond ±1 are scaled to 0 to 1, and a missing one is the mean. A category is 0 or 1."""
        features = {}
        for name, numbers in self.numbers.items():
            numbers = np.where(np.isnan(numbers), np.nanmean(numbers), numbers)
            features[name] = (
                numbers if np.abs(numbers).max() <= 1 else (numbers - numbers.min()) / (np.ptp(numbers) or 1)
            )
        members = {
            f"{column}={category}": rows.index.to_numpy()
            for column, listed in self.categories.items()
            for category, rows in listed.groupby(listed)
        }
        if len(members) > MAX_FEATURES:
            log.warning(f"{self.label} has {len(members):,} categories. Keeping the {MAX_FEATURES:,} most common.")
        for name in sorted(members, key=lambda name: -len(members[name]))[:MAX_FEATURES]:
            features[name] = np.zeros(len(self.ids), np.float32)
            features[name][members[name]] = 1
        return features


def read_item_table(source: Any, settings: DataSettings) -> ItemReading:
    table, given = open_table(source, settings.model_copy(update={"header": None})), settings.item_columns
    key, title, features, parents = _roles(table, given)
    read = table.read({str(n): n for n in {key, *features, *parents, *([] if title is None else [title])}})
    if not len(read):
        raise InputError(f"{table.label} has no rows.")
    cells = Cells(table, "item", read[str(key)])
    ids, numbers = cells.ids()
    text = pd.DataFrame({name: _as_text(read[name]) for name in read.column_names})
    cells.refuse(pd.Series(numbers).duplicated() & ~text.duplicated(), "is listed again, with other details")
    first = np.unique(numbers, return_index=True)[1]
    text = text.iloc[first].reset_index(drop=True)

    def listed(position: int) -> pd.Series:
        parts = (
            text[str(position)]
            .str.split(" " if table.name(position).endswith(":token_seq") else "|")
            .explode()
            .str.strip()
        )
        return parts[~parts.isin(NO_VALUE)]

    def parsed(position: int) -> np.ndarray:
        column = _as_text(read[str(position)])
        filled = Cells(table, table.name(position), pa.chunked_array([pa.array(column.replace("", "0"))]))
        return np.where(column == "", np.nan, filled.numbers(settings.decimal))[first]

    numeric = [n for n in features if _is_numeric(table, n)]
    roles = {"id": [key], "title": [] if title is None else [title], "features": features, "parents": parents}
    return ItemReading(
        table.label,
        ids,
        None if title is None else pa.array(text[str(title)], pa.string()),
        {table.name(n): parsed(n) for n in numeric},
        {table.name(n): listed(n) for n in features if n not in numeric},
        {table.name(n): listed(n) for n in parents},
        given.shared_ids,
        {role: "+".join(map(table.name, positions)) for role, positions in roles.items() if positions},
    )


def _as_text(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
    return column.cast(pa.string()).fill_null("").to_pandas()


def _is_numeric(table: Table, position: int) -> bool:
    sample, name = table.sample(position), table.name(position)
    return 2 * sum(map(looks_numeric, sample)) > len(sample) and stem(name) not in PARENTS and ":token" not in name


def _roles(table: Table, given: ItemColumns) -> tuple[int, int | None, list[int], list[int]]:
    """The id, title, feature and parent columns. A URL, a name or an id is never guessed to be a feature."""
    names = [table.name(n) for n in range(table.width)]

    def stated(role: str) -> list[int] | None:
        columns = getattr(given, role)
        columns = columns if columns is None or isinstance(columns, list) else [columns]
        return columns and [table.position(column, f"data.item_columns.{role}") for column in columns]

    first_is_id = table.names is None or named_for("item", names[:1]) or named_for("id", names[:1])
    keys = stated("id") or ([0] if first_is_id else named_for("id", names) or named_for("item", names) or [0])
    if len(keys) > 1:
        raise table.unclear("several columns could be the item's id. Set data.item_columns.id")
    rest = [n for n in range(table.width) if n != keys[0] and table.sample(n)]
    titled = [
        n
        for n in rest
        if plain(names[n])
        in ("title", "name", "movietitle", f"{stem(names[keys[0]])}name", f"{stem(names[keys[0]])}title")
    ]
    titles = stated("title") or titled or [n for n in rest[:1] if table.names is None and not _is_numeric(table, n)]
    rest = [n for n in rest if n not in titles[:1]]
    lists = [n for n in rest if table.names is None and any("|" in cell for cell in table.sample(n))]
    numeric = [
        n
        for n in rest
        if table.names
        and _is_numeric(table, n)
        and not plain(names[n]).endswith(("id", "isbn", "index"))
        and plain(names[n])
    ]
    flags = [n for n in rest if table.names is None and set(table.sample(n)) <= {"0", "1"}]
    tokens = [
        n for n in rest if ":token" in names[n] and not plain(names[n]).endswith("id")
    ]  # as RecBole marks categories
    features, parents = stated("features"), stated("parents")
    if features is None:
        features = sorted({*numeric, *lists, *flags, *tokens, *(n for n in rest if stem(names[n]) in CATEGORIES)})
    if parents is None:
        parents = lists + [n for n in rest if stem(names[n]) in PARENTS]
    return keys[0], titles[0] if titles else None, features, parents
