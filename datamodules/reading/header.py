"""The usual names of columns, and which row of a table holds them."""

import re
from collections import Counter

from penchant.errors import InputError

# For each role: its exact names, and then other usual names, which count only if no column has an exact one.
NAMES = {
    "user": (
        "user u uid",
        "customer cust household shopper subscriber client member visitor "
        "listener reviewer player person account buyer reader",
    ),
    "item": (
        "item i iid",
        "movie film artist track song album product book isbn asin sku game article video anime business "
        "place poi venue recipe joke app show title stockcode content",
    ),
    "value": (
        "value rating label",
        "ratings score stars weight count counts plays playcount listens listencount clicks click clicked views "
        "quantity qty units eventcount hours playtime overall liked like bookrating confidence r",
    ),
    "time": (
        "time timestamp",
        "date datetime ts unixtime unixreviewtime createdat ratedat playedat eventtime invoicedate",
    ),
    "event": (
        "event eventtype",
        "action actiontype behavior behaviortype behaviour interaction interactiontype activity",
    ),
    "preferred": ("preferred", "positive pos winner chosen item"),
    "other": ("other", "negative neg loser rejected"),
    "id": ("id", ""),
    "item details": ("name parent", ""),
}
CATEGORIES = {"genre", "genres", "tag", "tags", "category", "categories"}
_TIERS = {role: [set(tier.split()) for tier in tiers] for role, tiers in NAMES.items()}
_KNOWN = {name for tiers in _TIERS.values() for tier in tiers for name in tier if len(name) > 1} | CATEGORIES
_DATE = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d|[A-Za-z]{3,9} \d\d?, \d{4}")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def plain(name: str) -> str:
    """`Item ID`, `itemId` and RecBole's `item_id:token` are all `itemid`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


def stem(name: str) -> str:
    """`Item ID` and `item_name` are both `item`."""
    return re.sub(r"(?<=...)(id|idx|name)$", "", plain(name))


def last_word(name: str) -> str:
    """`parent_asin` gives asin, and `shopCustomerNo` gives customer."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)
    return next(
        (word for word in map(str.lower, reversed(words)) if word not in ("id", "no", "number", "code", "key")), ""
    )


def named_for(role: str, names: list[str]) -> list[int]:
    """The positions of the columns whose names fit a role best. An id fits better than a name."""
    for tier in _TIERS[role]:
        if found := [n for n, name in enumerate(names) if stem(name) in tier]:
            return [n for n in found if plain(names[n]).endswith("id")] or found
    return []


def looks_numeric(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def looks_like_date(cell: str) -> bool:
    return _DATE.match(cell) is not None


def is_total(cell: str) -> bool:
    """Whether a cell heads a row or column of totals."""
    return plain(cell) in ("total", "totals", "grandtotal")


def is_plain_header(cells: list[str]) -> bool:
    return sum(stem(cell) in _KNOWN for cell in cells) >= 2 and not any(map(looks_numeric, cells))


def find_header(rows: list[list[str]], stated: bool | None, label: str) -> tuple[int, bool]:
    """Which of the first rows opens the table, and whether it is a header. A title may precede only a header."""
    comments = next((n for n, cells in enumerate(rows) if not re.match("#( |$)", " ".join(cells))), 0)
    if stated is False:
        return comments, False
    [(width, _)] = Counter(map(len, rows[comments:])).most_common(1)
    headers = [n for n, cells in enumerate(rows[: comments + 10]) if is_plain_header(cells)]
    if headers:  # a comment can name the columns, or just mention them
        return next((n for n in headers if n >= comments), headers[-1]), True
    filled = (n for n, cells in enumerate(rows) if n >= comments and len(cells) == width and sum(map(bool, cells)) > 1)
    first = next(filled, comments)
    top, below = (rows[first], list(zip(*(cells for cells in rows[first + 1 :] if len(cells) == width), strict=True)))
    if stated:
        return first, True
    recurs = any(cell in column for cell, column in zip(top, below, strict=False) if cell)
    numbered = top == [str(n) for n in range(width)]  # pandas writes such a header for unnamed columns
    if not numbered or any(len(cells) != width for cells in rows):
        if any(looks_numeric(cell) or looks_like_date(cell) for cell in top):
            return comments, False
        if any(stem(cell) in _KNOWN for cell in top) or any(all(map(looks_numeric, column)) for column in below):
            return first, True
        if recurs:
            return comments, False
    raise InputError(f"{label}: the row {top} could be a header or data. Set data.header=true or data.header=false.")
