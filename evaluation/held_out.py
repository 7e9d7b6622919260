"""Chooses the evaluator for a kind of feedback."""

import torch

from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import Feedback
from penchant.evaluation.evaluator import Evaluator
from penchant.evaluation.ranking import RankingEvaluator
from penchant.evaluation.ratings import RatingEvaluator
from penchant.evaluation.settings import EvalSettings
from penchant.kernels import moved

NOTHING_TO_TEST = "every row was trained on, is not a positive, or has an unknown user"


def evaluator_for(
    held_out: HeldOut,
    history: Interactions,
    feedback: Feedback,
    device: torch.device,
    settings: EvalSettings,
    final: bool,
) -> Evaluator | None:
    """Make a ranking or a rating evaluator.

    Args:
        held_out: The rows to measure on.
        history: The rows that the model knows.
        feedback: "implicit" for ranking metrics; "ratings" or "labels" for errors.
        device: Where the model is.
        settings: The `eval.*` settings.
        final: Whether to measure every metric on every row. Otherwise a sample is used, to keep validation quick.

    Returns:
        The evaluator, or None if no held-out row can be scored.
    """
    rows, monitor = moved(held_out.rows, device), settings.monitor_for(feedback)
    if feedback != "implicit":
        return RatingEvaluator(rows, feedback == "labels", monitor, final) if len(rows) else None
    seen, warm = moved(held_out.known.seen, device), (held_out.rows_per_user(history) > 0).to(device)
    seen = seen.emptied() if held_out.known.repeats else seen
    popularity, among = moved((history.popularity, held_out.among), device)
    evaluator = RankingEvaluator(rows, seen, warm, popularity, settings.k, monitor, final, among)
    return evaluator if len(evaluator.users) else None


def counts_of(held_out: HeldOut, history: Interactions) -> dict[str, int]:
    """Count the held-out users and items with no rows in `history`, and the pairs dropped for being in it."""
    users, items = held_out.rows.seen.counts > 0, held_out.rows.item_counts > 0
    warm_users = users[: history.user_count] & (held_out.rows_per_user(history) > 0).cpu()
    warm_items = items[: history.item_count] & (history.item_counts > 0).cpu()
    return {
        "cold_users": int(users.sum() - warm_users.sum()),
        "cold_items": int(items.sum() - warm_items.sum()),
        "repeats_dropped": held_out.repeats,
    }
