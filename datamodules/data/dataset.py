"""Everything that a run reads, numbered by one set of dense ids."""

import logging
import zlib
from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from penchant.datamodules.data import synthetic
from penchant.datamodules.data.cores import k_core
from penchant.datamodules.data.demo import play_log
from penchant.datamodules.data.downloads import with_downloads
from penchant.datamodules.data.feedback import apparent_feedback, are_counts
from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.items import ItemMetadata
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.data.sorting import by_pair
from penchant.datamodules.data.splits import check_split, default_split
from penchant.datamodules.features.matrix import FeatureMatrix
from penchant.datamodules.reading.formats import read, refuse_unused_columns
from penchant.datamodules.reading.item_table import ItemReading, read_items
from penchant.datamodules.reading.result import Notes, Reading
from penchant.datamodules.reading.sources import refuse_overlap
from penchant.datamodules.reading.unrated import may_hold_a_code
from penchant.errors import InputError, counted, suggest
from penchant.kernels import Sparse

MAX_POSITION = 1e6
DEMO = "generated demo data (set data.path to use your own)"

log = logging.getLogger(__name__)


class Needs(NamedTuple):
    """What a model takes from the data."""

    feedback: Feedback | None  # None decides from the values
    item_features: bool = False  # then every item of `data.items` is in the catalogue, rated or not
    taxonomy: bool = False
    sparse_features: bool = False  # of items, from every kind of column; also takes in unrated items
    user_features: bool = False  # then every user of `data.users` is included
    context: bool = False  # whether it can use `data.columns.context`
    repeats: bool = False  # the default of `data.repeats`


class Dataset:
    """The rows of `data.path`, sorted by user and item, with the validation, test and item tables.

    Ids that occur only in the test file are kept apart, so that a test file changes nothing in the model.
    """

    def __init__(self, settings: DataSettings, needs: Needs) -> None:
        self.settings = settings = with_downloads(settings)
        self.feedback: Feedback = needs.feedback or "implicit"
        refuse_overlap(settings)
        refuse_unused_columns(settings)
        if settings.columns.context and not needs.context:
            raise InputError(
                "data.columns.context needs svdfeature, svdpp or mf. For rankings, add model.loss=softmax."
            )
        self.item_table: ItemReading | None
        reading, self.item_table = self._demo() if settings.path is None else (self._read(settings.path), None)
        self.label, self.notes, unrated = reading.label, reading.notes, reading.unrated
        self.settings = _settled(settings, reading)
        self.users, self.items, columns = reading.users, reading.items, reading.rows.columns
        self.dropped = +Counter(reading.dropped)  # why rows were left out → how many
        del reading  # so that sorting frees the rows in file order
        self.rows = by_pair(columns)
        self.settings = _with_order_and_repeats(self.settings, self.rows, needs)
        implies_ranking = settings.min_value is not None or settings.event_weights
        if needs.feedback is None and settings.path is not None and not implies_ranking:
            self.feedback = apparent_feedback(self.rows.values, self.notes.columns.get("value", ""))
        if self.feedback == "ratings" and are_counts(self.rows.values):
            log.warning(f"The values in {self.label} look like counts, and not ratings. For counts, use ials or bpr.")
        if settings.k_core is not None:
            self._keep_core(settings.k_core if isinstance(settings.k_core, tuple) else (settings.k_core,) * 2)
        self.counts = {"users": len(self.users), "items": len(self.items), "rows": len(self.rows)}
        self.counts |= {"interactions": int(self.rows.opens_pair().sum()), "dropped": self.dropped.total()}
        if self.settings.repeats and self.feedback != "implicit":
            raise InputError("data.repeats is for ranking models. A rating is predicted whether or not it is a repeat.")
        check_split(self.settings, self.rows.times is not None, self.label)

        self.val_rows = None
        if settings.val_path is not None:
            self.val_rows, self.users, self.items = renumber(self._read(settings.val_path), self.users, self.items)
            if missing := self.rows.columns.keys() - self.val_rows.columns.keys():
                raise InputError(
                    f"data.path has {min(missing)}, but data.val_path has none. Give both the same columns."
                )
        if settings.items is not None:
            self.item_table = read_items(settings.items, settings)
        self.unlisted = int((self.item_table.ids.find(self.items.values) < 0).sum()) if self.item_table else 0
        self.metadata = self._metadata(needs)
        self.user_table = None if settings.users is None else read_items(settings.users, settings, "user")
        self.user_features = self._user_features(needs)
        self._refuse_unused_feature_settings()
        self.unlabeled = self._unlabeled(unrated)
        self.test = (
            None if settings.test_path is None else renumber(self._read(settings.test_path), self.users, self.items)
        )

    def _demo(self) -> tuple[Reading, ItemReading]:
        service, settings = synthetic.generate(), self.settings.model_copy(update={"format": "table"})
        if self.feedback == "labels" and settings.min_value is None:
            settings = settings.model_copy(update={"min_value": 3.5})
        rows = play_log() if self.feedback == "implicit" else service.events().drop(columns="plays")
        reading = read(rows, settings, self.feedback)
        return replace(reading, label=DEMO, notes=Notes()), read_items(service.item_table(), settings)

    def _read(self, source: Any) -> Reading:
        reading = read(source, self.settings, self.feedback)
        if self.settings.event_weights is not None and not reading.notes.events:
            raise InputError(
                f"data.event_weights is set, but {reading.label} has no column of events. Set data.columns.event."
            )
        return reading

    def _keep_core(self, least: tuple[int, int]) -> None:
        """Apply `data.k_core`. For rankings only positives count, so it combines with `data.min_value` as in papers."""
        data = Interactions.from_rows(self.rows, self.shape, self.duplicates, self.settings.min_value)
        users, items = k_core(data.positives if self.feedback == "implicit" else data.seen, len(self.items), least)
        kept = users[self.rows.users] & items[self.rows.items]
        if self.rows.others is not None:
            kept &= items[self.rows.others]
        if not kept.any():
            raise InputError(f"data.k_core={self.settings.k_core} leaves nothing of {self.label}. Lower it.")
        self.dropped["outside the k-core"] = int((~kept).sum())
        (self.users, user_numbers), (self.items, item_numbers) = self.users.only(users), self.items.only(items)
        self.rows = self.rows[kept].renumbered(user_numbers, item_numbers)

    def _metadata(self, needs: Needs) -> ItemMetadata:
        table = self.item_table
        if table is None:
            return ItemMetadata()
        self._refuse_other_ids(table, self.items, "item")
        sparse_features = None
        if needs.sparse_features:
            sparse_features, self.items = FeatureMatrix.fit(table, self.items, self.settings.encoder)
        if needs.item_features and table.features:
            self.items, _ = self.items.extended(table.ids)
        metadata = table.metadata(self.items, needs.item_features, needs.taxonomy)
        return replace(metadata, sparse_features=sparse_features and sparse_features.padded(len(self.items)))

    def _user_features(self, needs: Needs) -> FeatureMatrix | None:
        if self.user_table is None:
            return None
        self._refuse_other_ids(self.user_table, self.users, "user")
        if not needs.user_features:
            log.warning("This model does not learn from data.users. Try ials, or for ratings svdfeature.")
            return None
        features, self.users = FeatureMatrix.fit(self.user_table, self.users, self.settings.encoder)
        if features is None:
            log.warning(f"{self.user_table.label} has no column to learn from. Set data.user_columns.features.")
        return features

    def _refuse_other_ids(self, table: ItemReading, ids: Ids, noun: str) -> None:
        if (table.ids.find(ids.values) < 0).all():
            samples = f"such as {table.ids.values[0]} there and {ids.values[0]} here"
            raise InputError(
                f"{table.label} lists no {noun} of {self.label}: ids are {samples}. Set data.{noun}_columns.id."
            )

    def _refuse_unused_feature_settings(self) -> None:
        settings, tables = self.settings, filter(None, [self.item_table, self.user_table])
        for number, name in enumerate(settings.columns.context_names, 1):
            if f"context {number}" not in self.notes.columns:
                raise InputError(f"data.columns.context={name} names no column. {suggest(name, self.notes.unused)}")
        if settings.encoder and not any(table.text for table in tables):
            raise InputError("data.encoder has no text to encode. Set data.items and data.item_columns.text.")
        for role in settings.user_columns.model_dump(exclude_none=True) if self.user_table is None else ():
            raise InputError(f"data.user_columns.{role} is set, but data.users is not.")
        if self.metadata.sparse_features is None and (settings.item_columns.text or settings.item_columns.vector):
            log.warning(
                "The items' text and vectors are not learnt from. That takes data.items, and a model such as ials."
            )

    def _unlabeled(self, unrated: Reading | None) -> Sparse | None:
        """The pairs of `data.unlabeled`, and those of `data.path` that were not rated."""
        given = None
        if self.settings.unlabeled is not None:
            pairs_only = self.settings.with_columns(value=False, time=False, event=False)
            reading = read(self.settings.unlabeled, pairs_only, "implicit")
            if unknown := len(reading.rows) - len(known_pairs(reading, self.users, self.items)):
                log.info(f"Left out of data.unlabeled: {counted(unknown, 'row')} whose user or item has no ratings.")
            given = with_pairs(None, reading, self.users, self.items)
        return with_pairs(given, unrated, self.users, self.items)

    def compact(self) -> None:
        """Hold a count for each user in place of a user for each row, until `rows` is next used."""
        columns = self.rows.columns
        counts = np.diff(columns.pop("users").searchsorted(np.arange(len(self.users) + 1, dtype=np.int32)))
        self._compacted = counts, columns
        del self.rows

    @cached_property
    def rows(self) -> Rows:
        """As they were before `compact`."""
        counts, columns = self._compacted
        return Rows(np.arange(len(counts), dtype=np.int32).repeat(counts), **columns)

    def fingerprint(self) -> str:
        """A hash that changes when anything that a model trains on does."""
        columns = [column for rows in (self.rows, self.val_rows) if rows for column in rows.columns.values()]
        tensors = [
            self.metadata.features,
            *(self.unlabeled or ()),
            *(self.metadata.taxonomy.nodes if self.metadata.taxonomy else ()),
        ]
        for features in filter(None, [self.metadata.sparse_features, self.user_features]):
            tensors += [*features.rows, features.values]
        columns += [tensor.numpy() for tensor in tensors if tensor is not None]
        buffers = [np.ascontiguousarray(column).data for column in columns]
        buffers += [buffer for ids in (self.users, self.items) for buffer in ids.values.buffers()[1:]]
        return "-".join(f"{zlib.crc32(buffer):08x}" for buffer in buffers)

    @property
    def calendar(self) -> bool:
        """Whether the rows have times in Unix seconds, and not just an order."""
        return self.rows.times is not None and (self.settings.calendar or self.settings.path is None)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def duplicates(self) -> str:
        return self.settings.duplicate_rule(self.feedback)

    @cached_property
    def split_method(self) -> str:
        return self.settings.split or default_split(self.rows, self.settings, self.feedback == "implicit")

    def merge(self, rows: Rows) -> Interactions:
        data = Interactions.from_rows(rows, self.shape, self.duplicates, self.settings.min_value)
        if self.feedback == "labels" and not ((data.values == 0) | (data.values == 1)).all():
            raise InputError(f"data.duplicates={self.duplicates} makes labels other than 0 and 1. Use last or max.")
        return replace(
            data.read_as(self.settings),
            metadata=self.metadata,
            unlabeled=self.unlabeled,
            user_features=self.user_features,
        )

    def with_validation(self, rows: Rows) -> Rows:
        return rows if self.val_rows is None else rows.with_sorted(self.val_rows)

    def everything(self) -> Interactions:
        """Every row of `data.path` and `data.val_path`."""
        return self.merge(self.with_validation(self.rows))


def _settled(settings: DataSettings, reading: Reading) -> DataSettings:
    """The settings with the notation found in the training rows, such as a decimal comma, for reading later rows."""
    shown, values = dict(reading.notes.conventions), reading.rows.values
    if settings.missing is None and values is not None and may_hold_a_code(values):
        shown["missing"] = []
    return settings.model_copy(update=shown)


def known_pairs(reading: Reading, users: Ids, items: Ids) -> Rows:
    """A reading's pairs under the given ids, without those whose user or item is not among them."""
    rows = reading.rows.renumbered(users.find(reading.users.values), items.find(reading.items.values))
    return Rows(rows.users, rows.items)[(rows.users >= 0) & (rows.items >= 0)]


def with_pairs(pairs: Sparse | None, reading: Reading | None, users: Ids, items: Ids) -> Sparse | None:
    """Each user's items in `pairs`, and their known items in a reading."""
    if reading is None:
        return pairs and pairs.padded(len(users))
    added = known_pairs(reading, users, items)
    rows, columns = torch.from_numpy(added.users), torch.from_numpy(added.items)
    if pairs is not None:
        rows, columns = torch.cat([pairs.rows, rows]), torch.cat([pairs.indices, columns])
    return Sparse.from_pairs(rows, columns, len(users))


def _with_order_and_repeats(settings: DataSettings, rows: Rows, needs: Needs) -> DataSettings:
    """Fill in `data.order` and `data.repeats`. Small times are an order if most users start at the same one."""
    order = settings.order
    if order is None and rows.times is not None and rows.times.max() < MAX_POSITION:
        firsts = np.minimum.reduceat(rows.times, np.flatnonzero(np.diff(rows.users, prepend=-1)))
        order = bool(0 <= firsts.min() <= 1 and np.mean(firsts == firsts.min()) > 0.5)
    repeats = needs.repeats if settings.repeats is None else settings.repeats
    return settings.model_copy(update={"order": bool(order), "repeats": repeats})


def renumber(reading: Reading, users: Ids, items: Ids) -> tuple[Rows, Ids, Ids]:
    """A reading's rows, sorted by pair, under the given ids followed by its new ones."""
    users, user_numbers = users.extended(reading.users)
    items, item_numbers = items.extended(reading.items)
    return by_pair(reading.rows.renumbered(user_numbers, item_numbers).columns), users, items
