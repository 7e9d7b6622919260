"""Which column of an interaction table is the user, the item, the value, the time and the event."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from penchant.datamodules.data.ids import Ids, is_text
from penchant.datamodules.data.settings import Columns
from penchant.datamodules.reading.contexts import context_roles
from penchant.datamodules.reading.header import last_word, looks_like_date, looks_numeric, named_for, plain
from penchant.datamodules.reading.numbers import BLANKS
from penchant.datamodules.reading.table import Table
from penchant.datamodules.reading.text import RAGGED
from penchant.datamodules.reading.times import parse_times
from penchant.errors import InputError, counted

WIDE = "If there is a column for each item, set data.format=wide"
FEW_KINDS = 8  # of event
_LONG_NUMBER, _UNIX_TIME = re.compile(r"\d{9,}(\.\d*)?"), re.compile(r"1\d{9}(\d{3})?")
_WORD = r"^[A-Za-z][A-Za-z_ -]*$"
_OTHER_DATES = re.compile("release|birth|dob|signup|regist|join|publish|expir|since")  # of a user or an item


def pair_roles(table: Table, given: Columns, needs_values: bool) -> dict[str, int]:
    """The position of each role's column: as `given`, or else by its name, or else by its cells."""
    single, contexts = [each for each in given if each[0] != "context"], context_roles(table, given.context_names)
    roles = contexts | {
        role: table.position(column, f"data.columns.{role}")
        for role, column in single
        if column is not None and not isinstance(column, bool)
    }
    if table.width < 2:
        raise table.unclear("there must be a column of users and a column of items")
    if len(set(roles.values())) < len(roles):
        raise table.unclear("data.columns gives one column two roles")
    wanted = [role for role, column in single if role not in roles and column is not False]
    if table.names is None:
        _refuse_ragged(table)
        return _by_position(table, roles, wanted)
    for role in wanted:
        if (found := _by_name(table, role, roles)) is not None:
            roles[role] = found
    for role in ("user", "item"):
        if role not in roles:
            wide = f". {WIDE}" if _may_be_wide(table) else ""
            raise table.unclear(
                f"no column is plainly the {role}. Set data.columns.{role} to its name or position{wide}"
            )
    if "time" in wanted and "time" not in roles and len(dates := _date_columns(table, roles)) == 1:
        roles["time"] = dates[0]
    if needs_values and "value" in wanted and "value" not in roles and len(left := _number_columns(table, roles)) == 1:
        roles["value"] = left[0]
    return {role: roles[role] for role, _ in single if role in roles} | contexts


def triple_roles(table: Table) -> dict[str, int]:
    roles: dict[str, int] = {}
    for role in ("user", "other", "preferred"):
        if (found := table.position_by_name(role, "the header", roles)) is not None:
            roles[role] = found
    if len(roles) < 3 and table.width != 3:
        raise table.unclear("data.format=triples needs the three columns user, preferred and other")
    return roles if len(roles) == 3 else {"user": 0, "preferred": 1, "other": 2}


def refuse_events_as_ids(
    table: Table, given: Columns, roles: dict[str, int], ids: Mapping[str, Ids], rows: int
) -> None:
    """With no header, a few words that fill many rows are more likely kinds of event than users or items."""
    if table.names is not None or table.width < 3 or rows < 20:
        return
    for role, found in ids.items():
        is_few = getattr(given, role) is None and 1 < len(found) <= min(FEW_KINDS, rows / 8) and is_text(found.values)
        if is_few and pc.all(pc.match_substring_regex(found.values, _WORD)).as_py():
            others = [n for n in range(table.width) if n != roles[role] and _kind(table, n) != "time"]
            user, item = others[:2] if len(others) > 1 else (roles["user"], roles["item"])
            raise table.unclear(
                f"there is no header, and {table.name(roles[role])} holds only {len(found)} words, which look like "
                f"kinds of event and not {role}s. Say which columns to use, for example data.columns.user={user} "
                f"data.columns.item={item}"
            )


def _by_name(table: Table, role: str, taken: Mapping[str, int]) -> int | None:
    free = {n: name for n, name in enumerate(table.names or []) if n not in taken.values()}
    if role == "event":  # an event_id numbers the rows, and does not say what kind they are
        return next((n for n, name in free.items() if named_for(role, [name]) and not plain(name).endswith("id")), None)
    found = table.position_by_name(role, f"data.columns.{role}", taken)
    if found is None and role in ("user", "item") and not _has_gaps_like_wide(table):
        by_last_word = [n for n, name in free.items() if named_for(role, [last_word(name)])]  # as in parent_asin
        return by_last_word[0] if len(by_last_word) == 1 else None
    return found


def _by_position(table: Table, roles: dict[str, int], wanted: list[str]) -> dict[str, int]:
    """With no header, the user and the item come first. A value, a time and an event may follow in any order."""
    stated, kinds = set(roles), {n: _kind(table, n) for n in range(table.width) if table.sample(n) or n < 2}
    roles = {role: n for n, role in enumerate(("user", "item")) if role in wanted and n not in roles.values()} | roles
    guessed = [role for role in ("user", "item") if role in wanted]
    if any(role not in roles or (table.width > 2 and _holds_times(table, roles[role])) for role in guessed):
        free = [n for n in kinds if not _holds_times(table, n) and n not in {roles[role] for role in stated}]
        example = " ".join(f"data.columns.{role}={n}" for role, n in zip(guessed, free, strict=False))
        raise table.unclear(f"no header says which columns are the user and the item. Set them, for example {example}")
    for role in ("value", "time", "event"):
        fitting = [n for n, kind in kinds.items() if kind == role and n not in roles.values()]
        if role in wanted and len(fitting) == 1:
            roles[role] = fitting[0]
    left = [n for n in kinds if n not in roles.values()]
    numeric = [n for n in left if kinds[n] == "value"]
    if "value" in wanted and "time" not in stated and (numeric or (left and not stated)):
        example = f"data.columns.value={numeric[0] if numeric else roles.get('value', 'false')}"
        wide = f". {WIDE}" if _may_be_wide(table) else ""
        raise table.unclear(f"there is no header to say which column is the value. Set it, for example {example}{wide}")
    return roles


def _refuse_ragged(table: Table) -> None:
    for row, cells in enumerate(table.head):
        if len(cells) != table.width:
            raise InputError(
                f"{table.locate(row)}: {counted(len(cells), 'column')}, but the first row has {table.width}. {RAGGED}"
            )


def _filled(table: Table, position: int) -> list[str]:
    return [cell for cell in table.sample(position) if cell.lower() not in BLANKS]


def _kind(table: Table, position: int) -> str:
    """What most of a column's first cells look like: "time", "value", "event" or "text"."""
    cells = _filled(table, position)
    if 2 * sum(bool(looks_like_date(cell) or _LONG_NUMBER.fullmatch(cell)) for cell in cells) > len(cells):
        return "time"
    if 2 * sum(map(looks_numeric, cells)) > len(cells):
        return "value"
    is_few = len(set(cells)) <= min(FEW_KINDS, len(cells) / 8)
    return "event" if cells and is_few and all(re.match(_WORD, cell) and " " not in cell for cell in cells) else "text"


def _holds_dates(cells: list[str]) -> bool:
    has_form = bool(cells) and all(map(looks_like_date, cells))
    return has_form and bool(np.isfinite(parse_times(pd.Series(cells), None).values).all())


def _holds_times(table: Table, position: int) -> bool:
    """Stricter than `_kind`, since an id can be a long number too."""
    cells = _filled(table, position)
    is_unix = position > 0 and len(set(cells)) > 1 and all(map(_UNIX_TIME.fullmatch, cells))
    return (is_unix and all(_kind(table, n) != "time" for n in range(position + 1, table.width))) or _holds_dates(cells)


def _date_columns(table: Table, taken: Mapping[str, int]) -> list[int]:
    """The free columns that are filled with dates, or with Unix times under a name such as review_time."""
    found = []
    for n in set(range(table.width)) - set(taken.values()):
        name, cells = table.name(n), _filled(table, n)
        is_named = last_word(name) in ("time", "timestamp", "date", "ts", "at")
        is_time = _holds_dates(cells) or (is_named and all(re.fullmatch(r"\d{8,}(\.\d*)?", cell) for cell in cells))
        if is_time and len(cells) > 0.95 * len(table.head) and not _OTHER_DATES.search(plain(name)):
            found.append(n)
    return found


def _number_columns(table: Table, taken: Mapping[str, int]) -> list[int]:
    """The free columns of numbers, apart from ids, years and row numbers."""
    return [
        n
        for n, name in enumerate(map(plain, table.names or []))
        if n not in taken.values()
        and _kind(table, n) == "value"
        and not re.search(r"^$|^unnamed|(id|idx|index|no|number|code|year)$", name)
    ]


def _may_be_wide(table: Table) -> bool:
    return table.width > 2 and all(_kind(table, n) == "value" or not _filled(table, n) for n in range(1, table.width))


def _has_gaps_like_wide(table: Table) -> bool:
    return _may_be_wide(table) and (table.width > 20 or any("" in cells[1:] for cells in table.head))
