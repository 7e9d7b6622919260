"""Which column of an interaction table is the user, the item, the value and the time."""

import re

from penchant.datamodules.data.settings import Columns
from penchant.datamodules.reading.header import looks_numeric, named_for, plain
from penchant.datamodules.reading.table import Table
from penchant.datamodules.reading.text import RAGGED
from penchant.errors import InputError, counted

_TIME = re.compile(r"\d{9,}(\.\d*)?$|\d{1,4}[-./]\d{1,2}[-./]\d{1,4}")


def pair_roles(table: Table, given: Columns) -> dict[str, int]:
    stated = {role: column for role, column in given if column is not None}
    roles = {
        role: table.position(column, f"data.columns.{role}")
        for role, column in stated.items()
        if not isinstance(column, bool)
    }
    if table.width < 2:
        raise table.unclear("there must be a column of users and a column of items")
    if table.names is None:
        _refuse_ragged(table)
        guessed = {"user": 0, "item": 1} | ({} if stated.keys() & {"value", "time"} else _trailing_roles(table, roles))
        roles = {role: n for role, n in guessed.items() if n not in roles.values()} | roles
    for role in ("user", "item", "value", "time"):
        if role not in roles and stated.get(role) is not False:
            found = table.position_by_name(role, f"data.columns.{role}", roles)
            roles |= {} if found is None else {role: found}
    if "event" not in stated:
        events = [n for n in named_for("event", table.names or []) if not plain(table.name(n)).endswith("id")]
        if events and events[0] not in roles.values():
            roles["event"] = events[0]
    for role in ("user", "item"):
        if role not in roles:
            raise table.unclear(f"no column is plainly the {role}. Set data.columns.{role} to its name or position")
    if len(set(roles.values())) < len(roles):
        raise table.unclear("data.columns gives one column two roles")
    return roles


def triple_roles(table: Table) -> dict[str, int]:
    roles: dict[str, int] = {}
    for role in ("user", "other", "preferred"):
        if (found := table.position_by_name(role, "the header", roles)) is not None:
            roles[role] = found
    if len(roles) < 3 and table.width != 3:
        raise table.unclear("data.format=triples needs the three columns user, preferred and other")
    return roles if len(roles) == 3 else {"user": 0, "preferred": 1, "other": 2}


def _refuse_ragged(table: Table) -> None:
    for row, cells in enumerate(table.head):
        if len(cells) != table.width:
            raise InputError(
                f"{table.locate(row)}: {counted(len(cells), 'column')}, but the first row has {table.width}. {RAGGED}"
            )


def _trailing_roles(table: Table, stated: dict[str, int]) -> dict[str, int]:
    """With no header, a value and then a time may follow the two ids."""
    rest = [n for n in range(2, table.width) if table.sample(n) and n not in stated.values()]
    kinds = [_kind(table.sample(n)) for n in rest]
    if kinds not in ([], ["value"], ["time"], ["value", "time"], ["time", "value"]):
        numeric = [n for n, kind in zip(rest, kinds, strict=True) if kind == "value"]
        example = f"data.columns.value={numeric[0] if numeric else 'false'}"
        raise table.unclear(f"there is no header to say which column is the value. Set it, for example {example}")
    return dict(zip(kinds, rest, strict=True))


def _kind(cells: list[str]) -> str:
    if 2 * sum(_TIME.match(cell) is not None for cell in cells) > len(cells):
        return "time"
    return "value" if 2 * sum(map(looks_numeric, cells)) > len(cells) else "text"
