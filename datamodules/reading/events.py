"""A column of kinds of event, such as view, cart and purchase, and the weight of each kind."""

import numpy as np
import pyarrow as pa
from numpy import ndarray

from penchant.datamodules.reading.cells import Cells
from penchant.errors import InputError

MAX_KINDS = 100


def read_events(cells: Cells, weights: dict[str, float] | None) -> tuple[dict[str, int], ndarray | None]:
    """Count and weigh the events. Names are matched in any case.

    Returns:
        The number of rows of each kind, most common first, and each row's weight if `weights` are given.
        With no weights, a column of very many kinds is not one of events, and has no counts.
    """
    try:
        text, places = cells.distinct_text()
    except pa.ArrowException:  # records, lists or bytes
        if weights is None:
            return {}, None
        raise cells.table.unclear(f"the event column holds {cells.column.type}. Set data.columns.event") from None
    kinds, numbers = np.unique(text.str.casefold().to_numpy(object), return_inverse=True)
    sizes = np.bincount(numbers, np.bincount(places)).astype(int)
    counts = {kinds[n]: int(sizes[n]) for n in np.argsort(-sizes, kind="stable")}
    if weights is None:
        return counts if len(kinds) <= MAX_KINDS else {}, None
    by_kind = {kind.strip().casefold(): weight for kind, weight in weights.items()}
    if "" in counts and "" not in by_kind:
        cells.refuse((text == "").to_numpy()[places], "is missing")
    if unlisted := [kind for kind in counts if kind not in by_kind]:
        raise InputError(
            f"{cells.table.label} has events with no weight: {', '.join(unlisted[:10])}. "
            "Add them to data.event_weights. A weight of 0 counts a row as seen, and not as a positive."
        )
    return counts, np.array([by_kind[kind] for kind in kinds], np.float32)[numbers][places]
