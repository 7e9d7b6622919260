"""The arguments of the verbs, checked and turned into dense numbers."""

import logging
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.limits import MAX_LIST
from penchant.errors import InputError
from penchant.serving.tables import Tables

log = logging.getLogger(__name__)


def as_list(ids: Any) -> Any:
    """An array of integers stays one, which is far quicker to look up."""
    if isinstance(ids, ndarray | pd.Series | pd.Index) and ids.ndim == 1 and ids.dtype in (np.int32, np.int64):
        return np.asarray(ids)
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]


def checked_k(k: Any, limit: int) -> int:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k={k} is not valid: it should be a whole number of at least 1.")
    if min(int(k), limit) > MAX_LIST:
        raise InputError(f"k={k} is past the limit of {MAX_LIST:,} items a list.")
    return min(int(k), limit)


def eligible(tables: Tables, allow: Any, deny: Any) -> ndarray | None:
    """A mask of the items, or None for all. Items that the model does not know could not be listed anyway."""
    if allow is None and deny is None:
        return None
    mask = np.full(len(tables.items), allow is None)
    if allow is not None:
        mask[allowed := _named_items(tables, asked := as_list(allow))] = True
        if len(asked) and not len(allowed):
            log.warning(f"The model has none of the allowed items, such as {asked[0]}.")
    if deny is not None:
        mask[_named_items(tables, as_list(deny))] = False
    return mask


def _named_items(tables: Tables, asked: Any) -> ndarray:
    """Text that is no item's id may be a title. A number never is, since it may be the id of an item yet to come."""
    numbers = tables.items.find(asked)
    titles = [asked[n].strip() for n in np.flatnonzero(numbers < 0) if isinstance(asked[n], str)]
    if tables.titles is None or not (titles := [title for title in titles if title and not title.isdigit()]):
        return numbers[numbers >= 0]
    return np.concatenate([numbers[numbers >= 0], np.flatnonzero(pc.is_in(tables.titles, pa.array(titles)))])


def item_number(tables: Tables, item: Any) -> int:
    numbers = _named_items(tables, [item])
    if len(numbers) > 1:
        ids = ", ".join(map(str, tables.items[numbers[:5]]))
        raise InputError(f"{len(numbers):,} items have the title {item}. Give an id, such as one of {ids}.")
    if not len(numbers) and tables.titles is not None and (titled := tables.titles.index(str(item)).as_py()) >= 0:
        raise InputError(f"A number is taken as an id. The item with the title {item} is {tables.items.text[titled]}.")
    if not len(numbers):
        raise InputError(f"The model has no item {item}.")
    return int(numbers[0])


def user_number(users: Ids, user: Any, indptr: Any) -> int:
    """Of a user who has rows in the history, whose offsets are `indptr`."""
    [number] = users.find([user]).tolist()
    if number < 0 or indptr[number] == indptr[number + 1]:
        raise InputError(f"The model has no user {user}.")
    return number


def subject(tables: Tables, user: Any, item: Any, indptr: Any) -> tuple[Literal["user", "item"], int, int]:
    """What `similar` is asked about: the side, the number, and the size of that side."""
    if (item is None) == (user is None):
        raise InputError("Give either an item or a user to find the like of.")
    if user is None:
        return "item", item_number(tables, item), len(tables.items)
    return "user", user_number(tables.users, user, indptr), len(tables.users)
