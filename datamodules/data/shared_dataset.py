"""A folder of Parquet parts that several ranks read together, so that none holds all the rows.

Each rank reads some of the files. The ranks agree on the ids, and send each row to the rank that owns its user.
Every rank must make these calls, in the same order.
"""

from collections import Counter
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from numpy import ndarray

from penchant import kernels
from penchant.datamodules.data import spill
from penchant.datamodules.data.dataset import Dataset, Needs
from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.interactions import Interactions, Totals
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.data.splits import TEST, TRAIN, VAL, assign_parts
from penchant.datamodules.reading.parts import joined
from penchant.datamodules.reading.result import Reading
from penchant.datamodules.reading.sources import SomeFiles
from penchant.errors import InputError
from penchant.kernels import ranks

MIN_USERS = 20  # for each rank
SAMPLED_VALUES = 100_000  # from each rank


class CannotShare(Exception):
    """Raised on every rank at once, with the reason why one rank has to read all the files."""


class Cut(NamedTuple):
    """How the first rank split its rows, for the others to do likewise."""

    method: str
    seed: int
    parts: list[int]  # those of `VAL` and `TEST` that are held out
    ends: list[float]  # for the method "time": the latest time before each of those


class SharedDataset(Dataset):
    """The rows of this rank's users, under the ids of all ranks.

    Users go to the ranks in turn, so each rank has a fair sample of them, and are then numbered rank by rank.
    The rows and their parts are spilled to files, since each step of a run needs only one of them.
    """

    def __init__(self, settings: DataSettings, needs: Needs, files: list[Path]) -> None:
        start, stop = (len(files) * (ranks.rank() + step) // ranks.count() for step in (0, 1))
        self.files = SomeFiles(f"{settings.path}", files[start:stop])
        super().__init__(settings, needs)
        self.label = f"{settings.path} ({len(files):,} files, read by {ranks.count()} ranks)"
        self.dropped = _added(self.dropped)
        self.counts |= {name: int(ranks.total(self.counts[name])) for name in ("rows", "interactions", "dropped")}
        self.fingerprints = ranks.pooled(super().fingerprint())
        self.rows = Rows(**{name: spill.spilled([column]) for name, column in self.rows.columns.items()})
        self.assigned: ndarray | None = None  # the part of each row
        self.totals = {TEST: self.add_up(self.merge(self.rows), TEST)}

    def _read(self, source: Any) -> Reading:
        if source is not self.settings.path:
            return super()._read(source)
        reading = self._read_own_files()
        users, user_numbers = _agreed_ids(reading.users)
        items, item_numbers = _agreed_ids(reading.items)
        if len(users) < MIN_USERS * ranks.count():
            raise CannotShare("there are too few users")
        dealt = dealt_users(len(users))
        order, self.user_bounds = np.concatenate(dealt), [0, *accumulate(map(len, dealt))]
        owners = torch.from_numpy((user_numbers % ranks.count())[reading.rows.users])
        columns = reading.rows.renumbered(order.argsort().astype(np.int32)[user_numbers], item_numbers).columns
        notes = replace(
            reading.notes, events=_added(reading.notes.events), not_rated=int(ranks.total(reading.notes.not_rated))
        )
        label, dropped = reading.label, reading.dropped
        del reading  # so that each column is freed once it is sent
        for name in columns:
            bounds, [column] = kernels.group_by(owners, ranks.count(), torch.from_numpy(columns[name]))
            columns[name] = ranks.swapped(column, bounds.tolist()).numpy()
        return Reading(label, Ids(users.values.take(order)), items, Rows(**columns), notes, dropped=dropped)

    def _read_own_files(self) -> Reading:
        reading, fault, layout = None, None, None
        try:
            reading = super()._read(self.files)
            layout = dict(reading.notes.columns), dict(reading.notes.conventions)
            fault = "some rows have no rating" if reading.unrated else None
        except InputError as error:
            fault = f"rank {ranks.rank()} cannot read its files: {error}"
        if fault := next(filter(None, ranks.pooled(fault)), None):
            raise CannotShare(fault)
        if any(theirs != layout for theirs in ranks.pooled(layout)):
            raise CannotShare("the files differ in their columns or notation")
        assert reading is not None
        return reading

    def merge(self, rows: Rows) -> Interactions:
        spill.release()
        data = super().merge(rows).spilled()
        spill.release()
        return data

    def compact(self) -> None:
        """Spilled rows take no memory as it is."""

    def fingerprint(self) -> str:
        return " ".join(self.fingerprints)

    def cut(self, cut: Cut) -> None:
        """Assign each row to a part."""
        if cut.method == "time":
            assert self.rows.times is not None
            self.assigned = np.array([TRAIN, *cut.parts], np.int8)[np.searchsorted(cut.ends, self.rows.times)]
        else:
            settings = self.settings
            fold = None if settings.fold is None else (settings.fold, settings.folds)
            shares = dict.fromkeys(cut.parts, settings.holdout)
            self.assigned = assign_parts(self.rows, cut.method, shares, cut.seed, fold)
        for part in (TRAIN, VAL):
            self.totals[part] = self.add_up(self.merge(self.rows[self.assigned <= part]), part)

    def add_up(self, data: Interactions, part: int) -> Totals:
        values = data.values
        sample = values[:: len(values) // SAMPLED_VALUES + 1].clone()
        if 0 < len(sample) < len(values):
            sample[0], sample[-1] = values.aminmax()
        counts = ranks.add_up(data.popularity), ranks.add_up(data.item_counts)
        return Totals(part, self.user_bounds, *counts, torch.cat(ranks.pooled(sample)))

    def up_to(self, part: int) -> Interactions:
        """This rank's rows of that part and the earlier ones. It does not communicate with other ranks."""
        rows = self.rows if part == TEST or self.assigned is None else self.rows[self.assigned <= part]
        return replace(self.merge(rows), totals=self.totals[part])

    def everything(self) -> Interactions:
        return self.up_to(TEST)


def dealt_users(count: int) -> list[ndarray]:
    """Each rank's users, by the numbers that one process would give them."""
    return [np.arange(rank, count, ranks.count(), dtype=np.int32) for rank in range(ranks.count())]


def _agreed_ids(ours: Ids) -> tuple[Ids, ndarray]:
    """All ranks' ids, and the number there of each of ours."""
    each_ranks = ranks.pooled(ours.values)
    ids, numbers = Ids.encode(joined([pa.chunked_array([values]) for values in each_ranks]))
    start = sum(map(len, each_ranks[: ranks.rank()]))
    return ids, numbers[start : start + len(ours)]


def _added(counts: Any) -> Counter[str]:
    return sum(ranks.pooled(Counter(counts)), Counter())
