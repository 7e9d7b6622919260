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
    times: ndarray | None = None  # float64, Unix seconds
    others: ndarray | None = None  # int32: the less preferred item of a given triple

    def __len__(self) -> int:
        return len(self.users)

    @property
    def columns(self) -> dict[str, ndarray]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def __getitem__(self, which: Any) -> Rows:
        return Rows(**{name: column[which] for name, column in self.columns.items()})

    def with_sorted(self, later: Rows) -> Rows:
        """Two sets of rows sorted by pair, as one. It has the columns that both have."""
        ours, theirs = (rows.users.astype(np.int64) << 32 | rows.items for rows in (self, later))
        places = ours.searchsorted(theirs, side="right")
        return Rows(
            **{
                name: np.insert(column, places, later.columns[name])
                for name, column in self.columns.items()
                if name in later.columns
            }
        )

    def renumbered(self, users: ndarray, items: ndarray) -> Rows:
        others = None if self.others is None else items[self.others]
        return replace(self, users=users[self.users], items=items[self.items], others=others)

    def opens_pair(self) -> ndarray:
        """Whether each row is the first of its pair, among rows sorted by pair."""
        opens = np.ones(len(self), bool)
        opens[1:] = (self.items[1:] != self.items[:-1]) | (self.users[1:] != self.users[:-1])
        return opens

    def merged(self, rule: str) -> Rows:
        """One row a pair, with its latest time, from rows sorted by pair. A row with no value counts as 1."""
        values = np.ones(len(self), np.float32) if self.values is None else self.values
        opens = self.opens_pair()
        if opens.all():
            return Rows(self.users, self.items, values, self.times)
        starts = np.flatnonzero(opens)
        sizes = np.diff(starts, append=len(self))
        times = None if self.times is None else np.maximum.reduceat(self.times, starts)
        if rule == "last":
            latest = True if times is None else self.times == times.repeat(sizes)
            values = values[np.maximum.reduceat(np.arange(len(self)) * latest, starts)]
        elif rule == "max":
            values = np.maximum.reduceat(values, starts)
        else:
            values = np.add.reduceat(values, starts, dtype=np.float64) / (sizes if rule == "mean" else 1)
        return Rows(self.users[starts], self.items[starts], values.astype(np.float32), times)
