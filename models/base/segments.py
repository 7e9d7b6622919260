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


class SameList:
    """What every stranger gets."""

    def __init__(self, item_scores: Tensor) -> None:
        self.item_scores = item_scores

    def top_k(self, users: Tensor, k: int, seen: Sparse) -> tuple[Tensor, Tensor]:
        scores, items = self.item_scores.sort(descending=True, stable=True)
        items = torch.nn.functional.pad(items[:k].int(), (0, max(k - len(items), 0)), value=-1)
        return items.repeat(len(users), 1), scores[:k].repeat(len(users), 1)


def segment_metrics(
    held_out: HeldOut, history: Interactions, scorer: Scorer, fallback: Tensor, k: int
) -> dict[str, float]:
    """`repeat_share`, and NDCG and recall at k as `new_items/…`, `repeats/…` and `new_users/…`, where there are such.

    Args:
        history: The rows that the model knows.
        fallback: Each item's score for a user whom it does not know.
    """
    device = history.values.device
    rows, known = kernels.moved(held_out.rows, device), kernels.moved(held_out.known.seen, device)
    users = max(rows.user_count, history.user_count)
    known, warm = known.padded(users), torch.zeros(users, dtype=torch.bool, device=device)
    warm[: history.user_count] = held_out.rows_per_user(history).to(device) > 0
    is_repeat = kernels.find(known, rows.seen.rows, rows.seen.indices) >= 0

    def segments() -> Iterator[tuple[str, Interactions, Sparse, Tensor, Any]]:
        if history.repeats:
            yield "new_items", rows.where(~is_repeat), known, warm, scorer
            yield "repeats", rows.where(is_repeat), known.emptied(), warm, scorer
        yield "new_users", rows.where(~is_repeat), known, ~warm, SameList(fallback)

    results = {}
    if repeats := held_out.repeats + int(is_repeat.sum()):
        results["repeat_share"] = repeats / (held_out.repeats + len(rows))
    for name, theirs, seen, asked, lister in segments():
        evaluator = RankingEvaluator(
            theirs, seen, asked[: rows.user_count], history.popularity, [k], f"ndcg@{k}", final=False
        )
        if len(evaluator.users):
            results |= {f"{name}/{metric}": value for metric, value in evaluator.measure(lister).items()}
    return results
