"""`predict`, `similar`, `explain` and `audience`. `Recommender` documents their arguments."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from penchant.errors import InputError
from penchant.serving.arguments import checked_k
from penchant.serving.results import Columns
from penchant.serving.search import best_of
from penchant.serving.served import ServedModel
lazy from penchant.datamodules.reading.queries import read_queries

log = logging.getLogger(__name__)


def predict(served: ServedModel, pairs: Any) -> Columns:
    asked, scorer = read_queries(pairs, served.reading), served.scorer
    rows = asked.rows.renumbered(served.users.find(asked.users.values), served.items.find(asked.items.values))
    times = rows.times if served.has_times else None
    if times is not None and served.about["feedback"] == "implicit":
        log.info("The times are not used: this model scores pairs as of the end of its data. recommend takes time=.")
        times = None
    if times is not None and not served.contents.model.can_score_at_a_time:
        log.info(f"The times are not used: {served.why_timeless}.")
        times = None
    if times is not None:
        scorer = replace(scorer, model=served.module)
    scores, sources = scorer.predict(rows.users, rows.items, times)
    if rows.contexts is not None:
        for codes, part in pd.DataFrame(rows.contexts).groupby(list(range(rows.contexts.shape[1]))).indices.items():
            theirs = served.in_context(np.array(codes, np.int32).reshape(1, -1)).scorer
            scores[part] = theirs.predict(rows.users[part], rows.items[part], None if times is None else times[part])[0]
    return {
        "user": asked.users.values.take(asked.rows.users),
        "item": asked.items.values.take(asked.rows.items),
        "score": scores,
        "source": scorer.labels(sources, rows.users, rows.items),
    }


def similar(served: ServedModel, item: Any = None, k: int = 10, *, user: Any = None) -> Columns:
    if (item is None) == (user is None):
        raise InputError("Give either an item or a user to find the like of.")
    side, ids, asked = ("item", served.items, item) if user is None else ("user", served.users, user)
    number, k = served.item_number(item) if user is None else served.user_number(user), checked_k(k, len(ids))
    if (similarity := served.similarity(side)) is not None:
        if not similarity.weights[number]:
            raise InputError(f"The model has learnt too little about the {side} {asked} to tell what is like it.")
        numbers, scores = similarity.nearest(number, k)
    elif side == "item" and not served.vectors and (listed := served.module.nearest_items(number)) is not None:
        numbers, scores = (part[served.known_items[listed[0]]][:k] for part in listed)
    else:
        raise served.cannot("find similar users or items")
    titles = served.catalog.title_column(numbers) if side == "item" else {}
    return {side: ids.values.take(numbers), "score": scores, **titles}


def explain(served: ServedModel, user: Any, item: Any, *, time: Any = None) -> Columns:
    pair, moment = (served.user_number(user), served.item_number(item)), served.moment(time)
    is_cold = served.cold_users[pair[0]] or served.cold_items[pair[1]]
    if served.closed_form is not None and moment is None and not is_cold:
        parts = served.closed_form.explain(*pair)
    else:
        parts = served.module_at(moment).explain(*pair)
    history = sorted((part for part in parts if isinstance(part, int)), key=lambda part: -parts[part])
    named, titles = [part for part in parts if isinstance(part, str)], served.catalog.titles
    return {
        "part": np.fromiter([*served.items.values.take(np.array(history, np.int32)).tolist(), *named], object),
        "contribution": np.array([parts[part] for part in history] + [parts[part] for part in named]),
        **({} if titles is None else {"title": titles.take(pa.array(history + [None] * len(named), pa.int32()))}),
    }


def audience(
    served: ServedModel, item: Any, k: int = 100, *, exclude_seen: bool | None = None, time: Any = None
) -> Columns:
    number, k, scorer = served.item_number(item), checked_k(k, len(served.users)), served.scorer_at(served.moment(time))
    offered = scorer.known_users.copy()
    if served.excludes_seen(exclude_seen):
        offered[scorer.seen.indptr.searchsorted(np.flatnonzero(scorer.seen.indices == number), "right") - 1] = False
    users = np.flatnonzero(offered)
    users, scores = best_of(users, scorer.predict(users, np.full_like(users, number))[0], k)
    return {"user": served.users.values.take(users), "rank": np.arange(1, len(users) + 1), "score": scores}
