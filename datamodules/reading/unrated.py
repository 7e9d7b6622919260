"""Rows that were seen but not rated: their value is blank, or a code such as −1."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from penchant.datamodules.data.feedback import is_named_for_ratings
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.reading.result import Reading
from penchant.datamodules.reading.table import NoRows
from penchant.errors import InputError

NINES = 99, 999, 9999
BLANK = "empty"  # in `data.missing`, allows any number of blank values


def settle_unrated(reading: Reading, settings: DataSettings, feedback: Feedback, any_unrated: bool) -> Reading:
    """For ranking models, such rows get the value 0: seen, and not positive. For others they move to `unrated`."""
    values = reading.rows.values
    if values is None or (settings.event_weights is not None and reading.notes.events):
        return reading
    unrated = np.isnan(values)
    any_unrated = any_unrated or any(isinstance(each, str) for each in settings.missing or ())
    if 2 * unrated.sum() >= len(values) and not any_unrated:
        raise InputError(
            f"{reading.where(int(unrated.argmax()))}: the value is missing, as in {unrated.sum():,} of {len(values):,} "
            f'rows. If that means "not rated", set data.missing=[{BLANK}]. Otherwise set data.columns.value to another '
            "column, or to false."
        )
    if settings.missing is not None:
        unrated |= np.isin(values, settings.missing_numbers)
    elif not unrated.all() and (feedback != "implicit" or is_named_for_ratings(reading.notes.columns.get("value", ""))):
        _refuse_likely_code(reading, values[~unrated] if unrated.any() else values, feedback)
    if not unrated.any():
        return reading
    reading = replace(reading, notes=replace(reading.notes, not_rated=int(unrated.sum())))
    if feedback == "implicit":
        return replace(reading, rows=replace(reading.rows, values=np.where(unrated, np.float32(0), values)))
    if unrated.all():
        raise NoRows(f"{reading.label} has no rows with a value.")
    return replace(reading.without(unrated, "not rated"), unrated=reading.without(~unrated, "rated"))


def _refuse_likely_code(reading: Reading, values: ndarray, feedback: Feedback) -> None:
    """Ask about a value that lies apart from the scale of the others."""
    code = _likely_code(values)
    if code is None or (code == 0 and feedback == "implicit"):  # to a ranking model, 0 already means only "seen"
        return
    is_code = values == code
    raise InputError(
        f"{reading.label}: {is_code.sum():,} of {len(values):,} values are {code:g}, and the others run from "
        f'{values[~is_code].min():g} to {values[~is_code].max():g}. If {code:g} means "not rated", set '
        f"data.missing=[{code:g}]. If it is a rating, set data.missing=[]."
    )


def may_hold_a_code(values: ndarray) -> bool:
    """Whether the scale reaches a value that would be asked about in a few rows alone."""
    return bool(values.min() <= 0 or values.max() >= min(NINES))


def _likely_code(values: ndarray) -> float | None:
    low, high = float(values.min()), float(values.max())
    if low == high or not may_hold_a_code(values):
        return None
    next_low, next_high = values.min(where=values > low, initial=high), values.max(where=values < high, initial=low)
    if high in NINES and max(-low, next_high) < high / 4:
        return high
    if -low in NINES and max(-next_low, high) < -low / 4:
        return low
    if low < 0 <= next_low and (low in (-1, -9) and high >= 3):
        return low
    is_scale = next_low < next_high and high <= 10  # at least three levels above 0, unlike 0 and 1
    return 0 if low == 0 and is_scale and 2 * np.count_nonzero(values) < len(values) else None
