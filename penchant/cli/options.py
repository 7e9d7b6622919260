"""The options that several commands share, and how rules are written on a command line."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from penchant.errors import InputError

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A run folder or a model file.")]
Rows = Annotated[Path, Argument(help="A table like the one that the model trained on.")]
Users = Annotated[list[str] | None, Option("--user", metavar="ID", help="A user's id. Repeat it for several.")]
Item = Annotated[str, Option(metavar="ID", help="An item's id or title.")]
K = Annotated[int, Option("-k", help="The length of a list.")]
Time = Annotated[str | None, Option(help="The moment to score at, as Unix seconds or 2024-03-14T09:30.")]
Device = Annotated[str | None, Option(help="cpu (the default), cuda, or auto for a GPU if there is one.")]
TableOutput = Annotated[Path | None, Option("--output", help="Write a .csv, .parquet or .jsonl file.")]
ModelOutput = Annotated[Path | None, Option("--output", help="Write the new model to this file.")]
InPlace = Annotated[bool, Option("--in-place", help="Replace MODEL.")]
ExcludeSeen = Annotated[
    bool | None, Option("--exclude-seen/--include-seen", help="By default, exclude unless the model predicts repeats.")
]

ItemTable = Annotated[Path | None, Option("--items", help="A fresh item table, for titles, stock or prices.")]
Allow = Annotated[
    list[str] | None,
    Option(metavar="ITEM", help="List only this item. Repeat it, or give a file of items, or of users and items."),
]
Deny = Annotated[list[str] | None, Option(metavar="ITEM", help="Never list this item. It is given as --allow is.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="TEST", help="A test of an item column: brand=a, brand!=b, 'price<=20' or 'stock>0'. Repeatable."),
]
MaxPer = Annotated[
    list[str] | None, Option(metavar="COLUMN=N", help="At most N items in a list share a value of the column.")
]
Diversity = Annotated[float | None, Option(metavar="0..1", help="How much score to give up for variety in a list.")]

TESTS = {"==": "in", "!=": "not", ">=": "min", "<=": "max", "=": "in", ">": "above", "<": "below"}


def rule_keywords(
    allow: Allow, deny: Deny, where: Where, max_per: MaxPer, diversity: Diversity, items: ItemTable
) -> dict[str, Any]:
    """The options, as `Recommender.recommend` takes them."""
    return {
        "allow": allow and _items_or_file(allow, "--allow"),
        "deny": deny and _items_or_file(deny, "--deny"),
        "where": where and _conditions(where),
        "max_per": max_per and dict(map(_limit, max_per)),
        "diversity": diversity,
        "items": items,
    }


def _items_or_file(values: list[str], option: str) -> str | list[str]:
    if len(values) == 1:
        return values[0]
    for file in filter(os.path.isfile, values):
        raise InputError(f"{option} takes one file or several items, but {file} is a file. Put all the items in it.")
    return values


def _conditions(tests: list[str]) -> dict[str, dict[str, Any]]:
    """All must hold, except that `brand=a` and `brand=b` together mean either."""
    conditions: dict[str, dict[str, Any]] = {}
    for text in tests:
        if not (parts := re.fullmatch(rf"\s*(.+?)\s*({'|'.join(TESTS)})\s*(.+?)\s*", text)):
            raise InputError(f"--where {text} is not a test. Write it as in brand=a or 'price<=20', with the quotes.")
        condition, test, value = conditions.setdefault(parts[1], {}), TESTS[parts[2]], parts[3]
        if test in ("in", "not"):
            condition.setdefault(test, []).append(value)
        elif condition.setdefault(test, value) != value:
            raise InputError(f"--where gives {parts[1]}{parts[2]} twice. Keep one.")
    return conditions


def _limit(text: str) -> tuple[str, int]:
    column, _, limit = text.rpartition("=")
    if not (column and limit.strip().isdecimal()):
        raise InputError(f"--max-per {text} is not valid. Write it as in brand=2.")
    return column.strip(), int(limit)
