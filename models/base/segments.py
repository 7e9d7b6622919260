"""A ranking's test metrics for parts of the held-out rows: new items, repeats, and users who were not there before."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.evaluation.evaluator import Scorer
from penchant.evaluation.ranking import RankingEvaluator
from penchant.kernels import Sparse
from penchant.kernels.dense import dense_top_k


class NewUserLists:
    """Lists for users with no rows: the model's for those in the mask `described`, and the fallback's for the rest."""

    def __init__(self, item_scores: Tensor, model: Scorer, described: Tensor | None) -> None:
        self.item_scores, self.model, self.described = item_scores, model, described

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        same = dense_top_k(self.item_scores[None].clone(), k, seen.emptied().take(users[:1])[0], allowed)
        items, scores = (row.repeat(len(users), 1) for row in same)
        if self.described is not None and (own := torch.isin(users, self.described.nonzero())).any():
            items[own], scores[own] = self.model.top_k(users[own], k, seen, allowed)
        return items, scores


def segment_metrics(
    held_out: HeldOut, history: Interactions, scorer: Scorer, new_user_lists: NewUserLists, k: int
) -> dict[str, float]:
    """Measure a ranking on each segment of the held-out rows that is not empty.

    Args:
        held_out: The test rows.
        history: The rows that the model knows.
        scorer: Makes the lists of known users.
        new_user_lists: Makes the lists of users who have no rows in `history`.
        k: The length of a list.

    Returns:
        `repeat_share`, and NDCG and recall at k as `new_items/…`, `repeats/…` and `new_users/…`.
    """
    device = history.values.device
    rows, known = kernels.moved(held_out.rows, device), kernels.moved(held_out.known.seen, device)
    users = max(rows.user_count, history.user_count)
    known, warm = known.padded(users), torch.zeros(users, dtype=torch.bool, device=device)
    warm[: history.user_count] = held_out.rows_per_user(history).to(device) > 0
    among = kernels.moved(held_out.among, device)
    is_repeat = kernels.find(known, rows.seen.rows, rows.seen.indices) >= 0

    def segments() -> Iterator[tuple[str, Interactions, Sparse, Tensor, Any]]:
        if history.repeats:
            yield "new_items", rows.where(~is_repeat), known, warm, scorer
            yield "repeats", rows.where(is_repeat), known.emptied(), warm, scorer
        yield "new_users", rows.where(~is_repeat), known, ~warm, new_user_lists

    results = {}
    if repeats := held_out.repeats + int(is_repeat.sum()):
        results["repeat_share"] = repeats / (held_out.repeats + len(rows))
    for name, theirs, seen, asked, lister in segments():
        evaluator = RankingEvaluator(
            theirs, seen, asked[: rows.user_count], history.popularity, [k], f"ndcg@{k}", False, among
        )
        if len(evaluator.users):
            results |= {f"{name}/{metric}": value for metric, value in evaluator.measure(lister).items()}
    return results
