"""`recommend`: each user's best items that satisfy the rules."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from penchant.serving.arguments import as_list, checked_k
from penchant.serving.csr import Csr
from penchant.serving.histories import scorer_for_history
from penchant.serving.reranking import rerank
from penchant.serving.results import Columns, Taken
from penchant.serving.rules import Rules, read_rules
from penchant.serving.scorer import Scorer
from penchant.serving.search import Lists, empty_lists, is_bulk
from penchant.serving.served import ServedModel
lazy from penchant.datamodules.reading.contexts import read_context

ROWS_AT_ONCE = 2**20  # of a batch of lists: about 100 MB
CANDIDATES_AT_ONCE = 2**17
DIVERSITY_POOL = 100  # a varied list is picked from at least this many of the best items


def recommend(
    served: ServedModel,
    users: Any = None,
    k: int = 10,
    *,
    history: Any = None,
    exclude_seen: bool | None = None,
    time: Any = None,
    context: Any = None,
    rows_at_once: int = ROWS_AT_ONCE,
    **rule_arguments: Any,
) -> Iterator[Columns]:
    """As `Recommender.recommend_in_batches`."""
    with served.on_its_threads():
        if context is not None:
            served = served.in_context(read_context(context, served.reading.columns.context_names))
        k, moment, rules = checked_k(k, len(served.items)), served.moment(time), read_rules(served, **rule_arguments)
        scorer = served.scorer_at(moment) if history is None else scorer_for_history(served, history, moment)
        numbers, ids = _asked_users(scorer, users, rules if history is None else None)
        lister = Lister(scorer, rules, served.excludes_seen(exclude_seen), is_bulk(len(numbers), k))
    at_once = max(rows_at_once // k, 1)
    for start in range(0, max(len(numbers), 1), at_once):
        batch, asked = numbers[start : start + at_once], ids[start : start + at_once]
        with served.on_its_threads():
            items, scores = lister.lists(batch, asked, k)
        filled = items >= 0
        (rows, places), items = filled.nonzero(), items[filled]
        yield {
            "user": Taken(asked, rows),
            "rank": places + 1,
            "item": Taken(served.items.values, items),
            "score": scores[filled],
            "source": scorer.labels((~scorer.knows(batch)).view(np.int8)[rows], batch[rows], items),
            **rules.catalog.title_column(items),
        }


def _asked_users(scorer: Scorer, users: Any, rules: Rules | None) -> tuple[ndarray, Any]:
    """Their numbers and their ids. By default that is everybody, or everybody who has a list of allowed items."""
    if users is not None:
        return scorer.users.find(listed := as_list(users)), listed
    if rules is not None and rules.allow is not None:
        return scorer.users.find(rules.allow.users.values), rules.allow.users.values
    return np.arange(len(scorer.users), dtype=np.int32), scorer.users.values


class Lister:
    """Makes lists under one set of rules. `bulk` says that it will make many."""

    def __init__(self, scorer: Scorer, rules: Rules, exclude_seen: bool, bulk: bool) -> None:
        self.scorer, self.rules, self.exclude_seen = scorer, rules, exclude_seen
        self.top_k = scorer.top_k(rules.allowed, exclude_seen, bulk and rules.allow is None)
        self.longest = rules.quotas.longest_list() if rules.quotas else len(rules.catalog)

    def lists(self, users: ndarray, ids: Any, k: int) -> Lists:
        """For users given both as numbers and as the ids that `allow` and `deny` know them by."""
        rules = self.rules
        candidates: Callable[[Any, int], Lists] = lambda rows, depth: self.top_k(users[rows], depth)  # noqa: E731
        if rules.allow is not None:
            candidates = partial(self._best_allowed, users, rules.allow.of(ids))
        if rules.deny is None and not (rules.quotas or rules.diversity):
            return candidates(np.arange(len(users)), k)
        return self._reranked(candidates, len(users), k, None if rules.deny is None else rules.deny.of(ids))

    def _best_allowed(self, users: ndarray, allowed: Csr, rows: ndarray, k: int) -> Lists:
        """Score each user's own candidates, and sort them."""
        users, pairs = users[rows], allowed.take(rows)
        if self.rules.allowed is not None:
            pairs = pairs.where(self.rules.allowed[pairs.indices])
        if self.exclude_seen:
            pairs = pairs.where(~self.scorer.seen.take(users).contains(pairs.rows, pairs.indices))
        owners, (items, scores) = pairs.rows, empty_lists(len(users), k)
        predicted, _ = self.scorer.predict(users[owners], pairs.indices)
        order, places = np.lexsort((-predicted, owners)), np.arange(len(owners)) - pairs.indptr[owners]
        kept, cells = order[places < k], (owners[places < k], places[places < k])
        items[cells], scores[cells] = pairs.indices[kept], predicted[kept]
        return items, scores

    def _reranked(self, candidates: Callable[[Any, int], Lists], count: int, k: int, denied: Csr | None) -> Lists:
        """Pick from each user's best candidates. If that leaves a list short, look four times as deep for that user."""
        rules, (items, scores), item_count = self.rules, empty_lists(count, k), len(self.rules.catalog)
        waiting, k = np.arange(count), min(k, self.longest)
        depth = min(max(DIVERSITY_POOL, 5 * k) if rules.diversity else 3 * k, item_count)
        while len(waiting):
            short = []
            for rows in np.array_split(waiting, min(len(waiting) * depth // CANDIDATES_AT_ONCE + 1, len(waiting))):
                found, theirs = candidates(rows, depth)
                offered = found >= 0
                if denied is not None:
                    offered &= ~denied.take(rows).contains(np.arange(len(rows))[:, None], found)
                items[rows, :k], scores[rows, :k] = rerank(found, theirs, offered, k, rules.quotas, rules.diversity)
                short.append(rows[(items[rows, k - 1] < 0) & (found[:, -1] >= 0) & (depth < item_count)])
            waiting, depth = np.concatenate(short), min(4 * depth, item_count)
        return items, scores
