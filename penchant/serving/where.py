"""`where=`: conditions on the columns of the item table. They are data, and are never evaluated as code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from penchant.errors import InputError, suggest
from penchant.serving.arguments import as_list
from penchant.serving.catalog import listed_values

BOUNDS = {"min": pc.greater_equal, "max": pc.less_equal, "above": pc.greater, "below": pc.less}
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def satisfying(column: pa.Array, condition: Any, name: str) -> ndarray:
    """A mask of the rows that meet a condition. A row with no value meets none but `not`.

    A condition is a value, a list of values, or a dict with any of `in`, `not`, `min`, `max`, `above` and `below`.
    A cell that holds a list meets it if any of its values does, and meets `not` if none is ruled out.
    """
    tests = condition if isinstance(condition, Mapping) else {"in": condition}
    if not tests:
        raise InputError(f"where has an empty condition for {name}.")
    (rows, values), mask = listed_values(column), np.ones(len(column), bool)
    for test, operand in tests.items():
        if test in ("in", "not"):
            passed = pc.is_in(values, pa.array([_typed(each, values, name) for each in as_list(operand)], values.type))
        elif test in BOUNDS:
            passed = BOUNDS[test](values, _bound(operand, values, name)).fill_null(False)
        else:
            raise InputError(f"where has the test {test} for {name}. {suggest(str(test), ['in', 'not', *BOUNDS])}")
        met = passed.to_numpy(zero_copy_only=False)
        if values is not column:
            met = np.bincount(rows[met], minlength=len(column)) > 0
        mask &= ~met if test == "not" else met
    return mask


def _typed(value: Any, column: pa.Array, name: str) -> Any:
    """The value in the column's type, since a command line gives only text."""
    if value is None:
        return None
    try:
        if pa.types.is_boolean(column.type):
            return TRUTH[str(value).lower()]
        return float(value) if pa.types.is_floating(column.type) else str(value)
    except KeyError, ValueError, TypeError, OverflowError:
        kind = "true and false" if pa.types.is_boolean(column.type) else "numbers"
        raise InputError(f"where compares {name} with {value}, but that column holds {kind}.") from None


def _bound(value: Any, column: pa.Array, name: str) -> Any:
    """Text is compared in alphabetical order, which suits dates such as 2024-03-14 but would put 100 below 20."""
    if value is None:
        raise InputError(f"where has a bound of None for {name}. Give a value, or leave that bound out.")
    if pa.types.is_string(column.type) and str(value).lstrip("-").replace(".", "", 1).isdigit():
        example = next(iter(column.drop_null()), "nothing")
        raise InputError(f"where compares {name} with the number {value}, but that column holds text, as in {example}.")
    return _typed(value, column, name)
