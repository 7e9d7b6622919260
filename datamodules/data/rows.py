"""Interactions as columns of dense ids, before they are merged and split."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray


@dataclass(frozen=True)
class Rows:
    users: ndarray  # int32
    items: ndarray  # int32
    values: ndarray | None = None  # float32
    times: ndarray | None = None  # float64: Unix seconds or, where `DataSettings.calendar` is false, positions
    others: ndarray | None = None  # int32: the less preferred item of a given triple
    contexts: ndarray | None = None  # int32 (rows, columns): the hashed values of `data.columns.context`, or −1

    def __len__(self) -> int:
        return len(self.users)

    @property
    def columns(self) -> dict[str, ndarray]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def __getitem__(self, which: Any) -> Rows:
        return Rows(**{name: column[which] for name, column in self.columns.items()})

    def with_sorted(self, later: Rows) -> Rows:
        """Merge two sets of rows that are each sorted by pair. Only the columns that both have are kept."""
        ours, theirs = (rows.users.astype(np.int64) << 32 | rows.items for rows in (self, later))
        places = ours.searchsorted(theirs, side="right")
        return Rows(
            **{
                name: np.insert(column, places, later.columns[name], axis=0)
                for name, column in self.columns.items()
                if name in later.columns
            }
        )

    def renumbered(self, users: ndarray, items: ndarray) -> Rows:
        others = None if self.others is None else items[self.others]
        return replace(self, users=users[self.users], items=items[self.items], others=others)

    def in_positions(self) -> Rows:
        """With each row's position among its user's rows, from 0, as its time. With no times, row order decides."""
        order = np.argsort(self.users, kind="stable") if self.times is None else np.lexsort((self.times, self.users))
        counts, positions = np.bincount(self.users), np.empty(len(self))
        positions[order] = np.arange(len(self)) - (counts.cumsum() - counts).repeat(counts)
        return replace(self, times=positions)

    def opens_pair(self) -> ndarray:
        """Whether each row is the first of its pair, among rows sorted by pair."""
        opens = np.ones(len(self), bool)
        opens[1:] = (self.items[1:] != self.items[:-1]) | (self.users[1:] != self.users[:-1])
        return opens

    def merged(self, rule: str, min_value: float | None = None) -> Rows:
        """One row for each pair, with its latest time and context, from rows sorted by pair.

        Args:
            rule: "sum", "mean", "last" or "max". A row with no value counts as 1.
            min_value: Rows from 0 up to this are left out of a sum or mean, so that two ratings of 2 never make a 4.
                A pair with only such rows keeps the largest.
        """
        values = np.ones(len(self), np.float32) if self.values is None else self.values
        opens = self.opens_pair()
        if opens.all():
            return Rows(self.users, self.items, values, self.times, contexts=self.contexts)
        starts = np.flatnonzero(opens)
        sizes = np.diff(starts, append=len(self))
        times = None if self.times is None else np.maximum.reduceat(self.times, starts)
        if rule == "last" or self.contexts is not None:
            is_latest = True if times is None else self.times == times.repeat(sizes)
            latest = np.maximum.reduceat(np.arange(len(self)) * is_latest, starts)
        contexts = None if self.contexts is None else self.contexts[latest]
        if rule == "last":
            values = values[latest]
        elif rule == "max":
            values = np.maximum.reduceat(values, starts)
        elif min_value is None or min_value <= 0:
            values = np.add.reduceat(values, starts, dtype=np.float64) / (sizes if rule == "mean" else 1)
        else:
            counts = (values >= min_value) | (values < 0)
            sizes = np.add.reduceat(counts, starts, dtype=np.int64)
            totals = np.add.reduceat(values * counts, starts, dtype=np.float64)
            totals /= sizes.clip(min=1) if rule == "mean" else 1
            values = np.where(sizes > 0, totals, np.maximum.reduceat(values, starts))
        return Rows(self.users[starts], self.items[starts], values.astype(np.float32), times, contexts=contexts)
