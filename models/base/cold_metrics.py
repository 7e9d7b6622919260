"""Test metrics for the held-out rows of items and of users that have no earlier rows."""

import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.evaluation.evaluator import Scorer
from penchant.evaluation.ranking import RankingEvaluator
from penchant.evaluation.ratings import POWERS, RatingEvaluator

MIN_ROWS = 20  # with fewer rows the metrics are mostly noise


def _in_mask(mask: Tensor, numbers: Tensor) -> Tensor:
    """`mask[numbers]`, with False for a number past the mask's end."""
    return mask[numbers.clamp(max=len(mask) - 1)] & (numbers < len(mask))


def cold_item_metrics(
    held_out: HeldOut, history: Interactions, described: Tensor, scorer: Scorer, k: int
) -> dict[str, float]:
    """`cold_items/ndcg@k` and `cold_items/recall@k`: the `described` items with no rows, ranked among themselves."""
    device, cold = history.values.device, described & (history.item_counts == 0)
    rows, warm = kernels.moved(held_out.rows, device), held_out.rows_per_user(history).to(device) > 0
    rows = rows.where(_in_mask(cold, rows.seen.indices))
    if held_out.among is not None or len(rows) < MIN_ROWS or cold.sum() <= k:
        return {}
    nothing_seen = history.seen.emptied()
    evaluator = RankingEvaluator(rows, nothing_seen, warm, history.popularity, [k], f"ndcg@{k}", False, cold)
    measured = evaluator.measure(scorer) if len(evaluator.users) else {}
    return {f"cold_items/{name}": value for name, value in measured.items()}


def cold_rating_metrics(evaluator: RatingEvaluator, held_out: HeldOut, history: Interactions) -> dict[str, float]:
    """The errors that the evaluator last measured, as `cold_items/rmse`, `cold_users/rmse` and so on."""
    users, items, _ = evaluator.pairs
    counts = {"users": (users, held_out.rows_per_user(history)), "items": (items, history.item_counts)}
    results = {}
    for side, (numbers, rows) in counts.items():
        if torch.count_nonzero(cold := ~_in_mask(rows.to(numbers.device) > 0, numbers)) >= MIN_ROWS:
            for name, errors in evaluator.errors.items():
                results[f"cold_{side}/{name}"] = float(errors[cold].mean()) ** POWERS[name]
    return results
