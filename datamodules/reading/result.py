"""What every reader of interactions returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy import ndarray

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.rows import Rows


@dataclass(frozen=True)
class Notes:
    """How a source was read, for the data summary."""

    columns: Mapping[str, str] = field(default_factory=dict)  # role → the column's name
    examples: Mapping[str, list[str]] = field(default_factory=dict)  # role → its first cells, as written
    unused: tuple[str, ...] = ()  # the names of the other columns
    events: Mapping[str, int] = field(default_factory=dict)  # kind of event → how many rows
    conventions: Mapping[str, Any] = field(default_factory=dict)  # `decimal` and `day_first`, where cells showed them
    not_rated: int = 0  # rows whose value is blank or in `data.missing`


@dataclass(frozen=True)
class Reading:
    """A source's rows in their own order, numbered by its own ids."""

    label: str
    users: Ids
    items: Ids
    rows: Rows
    notes: Notes = field(default_factory=Notes)
    locate: Callable[[int], str] | None = None
    dropped: Mapping[str, int] = field(default_factory=dict)  # why rows were left out → how many
    unrated: Reading | None = None  # for ratings and labels: the rows with no value, which `rows` leaves out

    def where(self, row: int) -> str:
        """The row's place for a message or, in a source without lines, the source's name."""
        return self.locate(row) if self.locate else self.label

    def without(self, unwanted: ndarray, reason: str) -> Reading:
        """Without the rows that a mask marks, which are counted under `reason`, and the ids that only they had."""
        if not unwanted.any():
            return self
        kept, locate = ~unwanted, self.locate
        rows = self.rows[kept]
        users, user_numbers = self.users.only(np.bincount(rows.users, minlength=len(self.users)) > 0)
        items, item_numbers = self.items.only(np.bincount(rows.items, minlength=len(self.items)) > 0)
        return replace(
            self,
            users=users,
            items=items,
            rows=rows.renumbered(user_numbers, item_numbers),
            locate=None if locate is None else lambda row: locate(int(np.flatnonzero(kept)[row])),
            dropped={**self.dropped, reason: int(unwanted.sum())},
        )
