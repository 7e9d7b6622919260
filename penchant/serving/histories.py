"""`history=`: users who are known only by the rows that come with the question."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray

from penchant.datamodules.data.confidence import is_positive
from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.rows import Rows
from penchant.errors import counted
from penchant.serving.arguments import as_list, is_id
from penchant.serving.closed_forms import LeastSquares
from penchant.serving.csr import Csr
from penchant.serving.scorer import ModelScores, Scorer
from penchant.serving.search import is_bulk
from penchant.serving.served import ServedModel
lazy from penchant.datamodules.reading.queries import VISITOR, read_more

log = logging.getLogger(__name__)


def scorer_for_history(served: ServedModel, history: Any, moment: float | None) -> Scorer:
    """A scorer of just the users in `history`, each fitted to their rows with the items held still."""
    (users, rows, unrated), feedback = _read(served, history), served.about["feedback"]
    rule, min_value = served.reading.duplicate_rule(feedback), served.reading.min_value
    pairs = rows.merged(rule, min_value)
    assert pairs.values is not None
    seen = Csr(pairs.users.searchsorted(np.arange(len(users) + 1)), pairs.items)
    excluded = seen if unrated is None else seen.with_pairs(unrated.users, unrated.items)
    telling = served.known_items[pairs.items] & (is_positive(pairs.values, min_value) | (feedback != "implicit"))
    known = np.bincount(pairs.users[telling], minlength=len(users)) > 0
    trained, solver = served.scorer_at(moment), served.closed_form
    model: ModelScores
    if isinstance(solver, LeastSquares) and trained.model is served.vectors and not is_bulk(len(users), 1):
        vectors = np.zeros((len(users), served.vectors.users.shape[1]), np.float32)
        for user in np.flatnonzero(known).tolist():
            events = rows[slice(*rows.users.searchsorted([user, user + 1]))]
            vectors[user] = solver.fold_in(pairs[seen.entries(user)], events)
        model = replace(served.vectors, users=vectors)
    else:
        model = served.module_at(moment).folded_in(rows, len(users), rule)
    return replace(trained, users=users, seen=excluded, known_users=known, cold_users=np.zeros_like(known), model=model)


def _read(served: ServedModel, history: Any) -> tuple[Ids, Rows, Rows | None]:
    """The users, their rows sorted by pair, and any unrated pairs. Items that the model does not know are left out."""
    unrated = None
    is_sequence = isinstance(history, list | tuple) or getattr(history, "ndim", None) == 1
    if is_sequence and all(map(is_id, names := as_list(history))):
        users, count = Ids(pa.array([VISITOR])), len(names)
        values = np.full(count, served.about["liked_value"], np.float32)
        rows = Rows(np.zeros(count, np.int32), np.arange(count, dtype=np.int32), values)
    else:
        shape = len(served.users), len(served.items)
        read = read_more(history, served.reading, served.about["feedback"], visitor=True, shape=shape)
        users, names, rows = read.users, read.items.values, replace(read.rows, others=None)
        if read.unrated:
            unrated = read.unrated.rows.renumbered(
                users.find(read.unrated.users.values), _item_numbers(served, read.unrated.items.values)
            )
            unrated = unrated[(unrated.users >= 0) & (unrated.items >= 0)]
    if served.has_times and rows.times is None:
        rows = replace(rows, times=_times_in_order(served, rows))
    rows = replace(rows, items=_item_numbers(served, names)[rows.items])
    if unknown := int((rows.items < 0).sum()):
        log.warning(f"Left out of the history: {counted(unknown, 'row')} whose item id the model does not know.")
    rows = rows[rows.items >= 0]
    return users, rows[np.lexsort((rows.items, rows.users))], unrated


def _item_numbers(served: ServedModel, names: Any) -> ndarray:
    """Each id's or title's number in the model, or −1."""
    numbers, (places, found) = np.full(len(names), -1, np.int32), served.catalog.matching(names)
    numbers[places[::-1]] = found[::-1]  # of several items with one title, the first
    return numbers


def _times_in_order(served: ServedModel, rows: Rows) -> ndarray | None:
    """Positions or, for a model that knows dates, times a second apart that end at the latest that it has seen."""
    positions = rows.in_positions().times
    if not served.reading.calendar:
        return positions
    return served.about["latest_time"] + positions + 1 - np.bincount(rows.users)[rows.users]
