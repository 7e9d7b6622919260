"""A user's data under one set of dense ids, whole or split."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from penchant.datamodules import synthetic
from penchant.datamodules.ids import Ids
from penchant.datamodules.interactions import Interactions
from penchant.datamodules.reading.formats import Reading, read
from penchant.datamodules.rows import Rows
from penchant.datamodules.settings import DataSettings, Feedback
from penchant.datamodules.splits import TEST, TRAIN, VAL, assign_parts
from penchant.errors import InputError

MIN_HELD_OUT = 20  # with fewer rows to validate on, the best epoch would be noise
DEMO = "generated demo data (set data.path to use your own)"


@dataclass(frozen=True)
class HeldOut:
    """Rows to measure a model on. Their ids may run past the model's."""

    rows: Interactions
    known: Interactions  # what came before them, and is left out of recommendations
    repeats: int  # pairs dropped because `known` has them


@dataclass(frozen=True)
class Split:
    method: str
    train: Interactions
    val: HeldOut
    test: HeldOut | None


@dataclass
class Dataset:
    settings: DataSettings
    feedback: Feedback
    label: str = field(init=False)
    columns: dict[str, str] = field(init=False)
    users: Ids = field(init=False)
    items: Ids = field(init=False)
    rows: Rows = field(init=False)  # of `data.path`, sorted by pair
    val_rows: Rows | None = None

    def __post_init__(self) -> None:
        reading = self._read(self.settings.path) if self.settings.path is not None else self._demo()
        self.label, self.columns, self.users, self.items = (
            reading.label,
            reading.columns,
            reading.users,
            reading.items,
        )
        self.rows = reading.rows.by_pair()
        pairs = int(self.rows.opens_pair().sum())
        self.counts = {
            "users": len(self.users),
            "items": len(self.items),
            "interactions": pairs,
            "rows": len(self.rows),
        }
        if self.settings.val_path is not None:
            self.val_rows, self.users, self.items = self._renumber(self._read(self.settings.val_path))
        # Test ids stay out of the model's, so that the test file changes nothing in it.
        self._test = None if self.settings.test_path is None else self._renumber(self._read(self.settings.test_path))
        if self.split_method in ("last", "time") and self.rows.times is None:
            raise InputError(
                f"data.split={self.split_method} needs times, but {self.label} has none. "
                "Set data.columns.time, or data.split=random."
            )

    def _demo(self) -> Reading:
        events = synthetic.generate().events()
        value = {"implicit": events.plays, "ratings": events.rating, "labels": events.rating >= 3.5}[self.feedback]
        table = events[["user", "item", "time"]].assign(value=value)
        return replace(read(table, self.settings.model_copy(update={"format": "table"})), label=DEMO, columns={})

    def _read(self, source: Any) -> Reading:
        return read(source, self.settings)

    def _renumber(self, reading: Reading) -> tuple[Rows, Ids, Ids]:
        (users, user_numbers), (items, item_numbers) = (
            self.users.extended(reading.users),
            self.items.extended(reading.items),
        )
        return reading.rows.renumbered(user_numbers, item_numbers).by_pair(), users, items

    def fingerprint(self) -> str:
        """Changes when the rows that a model trains on do."""
        columns = [column for rows in (self.rows, self.val_rows) if rows for column in rows.columns.values()]
        return "-".join(f"{zlib.crc32(np.ascontiguousarray(column).data):08x}" for column in columns)

    @property
    def duplicates(self) -> str:
        return self.settings.duplicates or ("sum" if self.feedback == "implicit" else "last")

    @property
    def split_method(self) -> str:
        return self.settings.split or ("random" if self.rows.times is None else "last")

    def _merge(self, rows: Rows, shape: tuple[int, int] | None = None) -> Interactions:
        shape = shape or (len(self.users), len(self.items))
        return Interactions.from_rows(rows, shape, self.duplicates, self.settings.min_value)

    def everything(self) -> Interactions:
        """Every row of `data.path` and `data.val_path`."""
        return self._merge(self.rows if self.val_rows is None else self._joined(self.rows, self.val_rows))

    def _joined(self, rows: Rows, val_rows: Rows) -> Rows:
        if missing := rows.columns.keys() - val_rows.columns.keys():
            raise InputError(f"data.path has {min(missing)}, but data.val_path has none. Give both the same columns.")
        return Rows.join(rows, val_rows).by_pair()

    def split(self, seed: int) -> Split | None:
        """The parts, or None when there is nothing to validate on. `data.test_path` is not among them."""
        wanted = [
            part for part, path in ((VAL, self.settings.val_path), (TEST, self.settings.test_path)) if path is None
        ]
        method = self.split_method if wanted else "none"
        if method == "none" and self.val_rows is None:
            return None
        shares = dict.fromkeys(wanted, self.settings.holdout)
        parts = np.full(len(self.rows), TRAIN) if method == "none" else assign_parts(self.rows, method, shares, seed)
        train_rows = self.rows[parts == TRAIN]
        train = self._merge(train_rows)
        val = self._hold_out(self.rows[parts == VAL] if self.val_rows is None else self.val_rows, train)
        if (
            self.val_rows is None
            and len(val.rows.likes.indices if self.feedback == "implicit" else val.rows) < MIN_HELD_OUT
        ):
            return None
        if not np.any(parts == TEST):
            return Split(method, train, val, None)
        earlier = self.rows[parts != TEST] if self.val_rows is None else self._joined(train_rows, self.val_rows)
        return Split(method, train, val, self._hold_out(self.rows[parts == TEST], self._merge(earlier)))

    def test_file(self, known: Interactions) -> HeldOut:
        assert self._test is not None
        rows, users, items = self._test
        return self._hold_out(rows, known, (len(users), len(items)))

    def _hold_out(self, rows: Rows, known: Interactions, shape: tuple[int, int] | None = None) -> HeldOut:
        repeated = known.has(rows.users, rows.items)
        return HeldOut(self._merge(rows[~repeated], shape), known, int(rows.opens_pair()[repeated].sum()))
