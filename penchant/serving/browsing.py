"""Questions about the data itself, which the server's page asks so that a person can look around."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from penchant.serving.results import Columns
from penchant.serving.search import best_of
from penchant.serving.served import ServedModel


def search(served: ServedModel, side: str, text: str, k: int) -> Columns:
    """Known users or items whose id or title contains the text. An exact id comes first, then those with most rows."""
    is_item, text = side == "item", text.strip()
    ids, known = (served.items, served.known_items) if is_item else (served.users, served.scorer.known_users)
    matches = pc.match_substring(ids.text, text, ignore_case=True)
    if is_item and served.catalog.titles is not None:
        matches = pc.or_kleene(matches, pc.match_substring(served.catalog.titles, text, ignore_case=True))
    numbers = np.flatnonzero(known & np.asarray(matches.fill_null(False)))
    ranks = np.where(numbers == ids.find([text]), np.inf, served.stored.serving_array(f"{side}_support")[numbers])
    numbers, _ = best_of(numbers, ranks, k)
    return {side: ids.values.take(numbers), **(served.catalog.title_column(numbers) if is_item else {})}


def history(served: ServedModel, user: Any, k: int) -> Columns:
    """A user's latest items or, if there are no times, those of highest value."""
    entries, arrays = served.seen.entries(served.user_number(user)), served.stored.arrays
    columns = {"value": arrays["history.values"][entries]}
    columns |= {"time": arrays["history.times"][entries]} if served.has_times else {}
    order = np.lexsort(tuple(columns.values()))[::-1][:k]
    items = served.seen.indices[entries][order]
    return {
        "item": served.items.values.take(items),
        **{name: column[order] for name, column in columns.items()},
        **served.catalog.title_column(items),
    }
