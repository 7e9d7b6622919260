"""The arguments of the verbs, checked and turned into dense numbers."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray

from penchant.datamodules.ids import Ids
from penchant.datamodules.limits import MAX_LIST
from penchant.errors import InputError


def as_list(ids: Any) -> Any:
    """An array of integers stays one, which is far quicker to look up."""
    if isinstance(ids, ndarray | pd.Series | pd.Index) and ids.ndim == 1 and np.asarray(ids).dtype.kind in "iu":
        return np.asarray(ids)
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]


def checked_k(k: Any, limit: int) -> int:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k={k} is not valid: it should be a whole number of at least 1.")
    if min(int(k), limit) > MAX_LIST:
        raise InputError(f"k={k} is past the limit of {MAX_LIST:,} items a list.")
    return min(int(k), limit)


def eligible(items: Ids, allow: Any, deny: Any) -> ndarray | None:
    """A mask of the items, or None for all. Ids that the model does not know could not be listed anyway."""
    if allow is None and deny is None:
        return None
    mask = np.full(len(items) + 1, allow is None)
    if allow is not None:
        mask[items.find(as_list(allow))] = True
    if deny is not None:
        mask[items.find(as_list(deny))] = False
    return mask[:-1]


def item_number(items: Ids, item: Any) -> int:
    [number] = items.find([item]).tolist()
    if number < 0:
        raise InputError(f"The model has no item {item}.")
    return number


def user_number(users: Ids, user: Any, indptr: Any) -> int:
    """Of a user who has rows in the history, whose offsets are `indptr`."""
    [number] = users.find([user]).tolist()
    if number < 0 or indptr[number] == indptr[number + 1]:
        raise InputError(f"The model has no user {user}.")
    return number


def subject(users: Ids, user: Any, items: Ids, item: Any, indptr: Any) -> tuple[str, int, int]:
    """What `similar` is asked about: the side, the number, and the size of that side."""
    if (item is None) == (user is None):
        raise InputError("Give either an item or a user to find the like of.")
    if user is None:
        return "item", item_number(items, item), len(items)
    return "user", user_number(users, user, indptr), len(users)
