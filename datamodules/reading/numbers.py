"""Numbers written as text: `4.5`, `4,5`, `1,234`, `$12.50`, `true`."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

# What people and programs write in a cell that has no value, in lower case.
BLANKS = ["", "-", "--", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "unknown", "\\n"]
GROUP_MARKS = "' \u00a0\u202f"
TO_ASCII = str.maketrans("０１２３４５６７８９．，－−", "0123456789.,--")
CURRENCY = r"\s?(?:(?:us|r|a|c)?\$|[€£¥₹₩₽]|usd|eur|gbp|chf)\s?"


class Parsed[Convention](NamedTuple):
    """Cells that can be written by either of two conventions, such as a decimal point or a decimal comma."""

    values: ndarray  # float64, and NaN where a cell cannot be read
    convention: Convention | None  # None if the cells do not show which one they follow
    doubtful: ndarray | None = None  # if both conventions fit and they disagree: a mask of where


def best_fit[Convention](readings: dict[Convention, ndarray], preferred: Convention | None) -> Parsed[Convention]:
    """Of the values under each of two conventions, those that fit more cells. `preferred` settles a tie."""
    (first, ours), (second, theirs) = readings.items()
    fits, other_fits = np.isfinite(ours), np.isfinite(theirs)
    if fits.sum() != other_fits.sum():
        return Parsed(ours, first) if fits.sum() > other_fits.sum() else Parsed(theirs, second)
    if preferred is not None:
        return Parsed(readings[preferred], preferred)
    differs = fits & other_fits & (ours != theirs)
    return Parsed(ours, None, differs if differs.any() else None)


def is_blank(text: pd.Series) -> ndarray:
    return text.str.lower().isin(BLANKS).to_numpy()


def parse_numbers(text: pd.Series, decimal: str | None, may_group_by_points: bool) -> Parsed[str]:
    """Read cells as numbers.

    Args:
        text: The cells, with no spaces around them.
        decimal: "point" or "comma": how to read `1,234` if the other cells do not settle it.
        may_group_by_points: Whether `1.234` could be a thousand even where no cell holds a comma.
    """
    text = text.str.lower().replace({"true": "1", "false": "0"})
    if not text.str.isascii().all():
        text = text.str.translate(TO_ASCII)
    text = text.str.replace(rf"^([-+]?){CURRENCY}|{CURRENCY}$", r"\1", regex=True)
    by_point = _read(text, ".", ",")
    if not text.str.contains(",").any():
        if not text.str.contains(".", regex=False).any():
            return Parsed(by_point, None)
        decimal = decimal or (None if may_group_by_points else "point")
    return best_fit({"point": by_point, "comma": _read(text, ",", ".")}, decimal)


def _read(text: pd.Series, decimal: str, thousands: str) -> ndarray:
    grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{thousands}{GROUP_MARKS}]\d{{3}})+(\{decimal}\d*)?")
    text = text.where(~grouped, text.str.replace(rf"[^-+\d\{decimal}]", "", regex=True))
    text = text.mask(text.str.contains(thousands, regex=False)).str.replace(decimal, ".")
    return pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan, copy=True)
