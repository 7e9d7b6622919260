"""The exam and the baseline that suit a kind of feedback."""

import logging
from dataclasses import replace
from typing import Any

import torch

from penchant.datamodules.holdout import HeldOut
from penchant.datamodules.interactions import Interactions
from penchant.datamodules.items import ItemFacts
from penchant.datamodules.settings import Feedback
from penchant.evaluation.breakdown import breakdown
from penchant.evaluation.exam import Exam
from penchant.evaluation.ranking import RankingExam
from penchant.evaluation.ratings import RatingExam
from penchant.fitting import Outputs, fit_model
from penchant.kernels import moved
from penchant.models import Model
from penchant.models.ranker import Ranker
from penchant.recipe import Recipe

BASELINES: dict[Feedback, tuple[str, dict[str, Any]]] = {
    "implicit": ("popular", {}),
    "ratings": ("bias", {}),
    "labels": ("logistic", {"factors": 0, "item_biases": True, "given_features": False}),
}

NOTHING_TO_TEST = "every row was trained on, is not a like, or has an unknown user"

log = logging.getLogger(__name__)


def exam_on(
    held_out: HeldOut, trained_on: Interactions, feedback: Feedback, device: torch.device, final: bool
) -> Exam | None:
    """None if no held-out row can be scored."""
    rows = moved(held_out.rows, device)
    if feedback != "implicit":
        pairs = rows.seen.rows, rows.seen.indices, rows.times
        return RatingExam(*pairs, rows.values, feedback == "labels", final) if len(rows) else None
    values, trained = rows.values[rows.is_like(rows.values)], (trained_on.seen.counts > 0).to(device)
    exam = RankingExam(
        rows.likes, values, moved(held_out.known.seen, device), trained, trained_on.item_count, final, rows.triples
    )
    return exam if len(exam.users) else None


def test(model: Model, held_out: HeldOut) -> dict[str, Any]:
    """The `test` and `baseline` parts of the metrics."""
    exam = exam_on(held_out, model.data, model.feedback, model.device, final=True)
    if exam is None:
        log.warning(f"There are no test metrics: {NOTHING_TO_TEST}.")
        return {}
    figures = results(exam, Ranker(model), held_out)
    curves = breakdown(exam.outcomes, model.data.seen.counts, model.data.item_counts)
    recipe = Recipe.from_keywords(*BASELINES[model.feedback], trainer={"accelerator": model.device.type})
    baseline, _ = fit_model(recipe, replace(model.data, facts=ItemFacts()), None, None, Outputs())
    return {"test": figures, "baseline": exam.measure(Ranker(baseline)), "breakdown": curves}


def results(exam: Exam, ranker: Ranker, held_out: HeldOut) -> dict[str, float]:
    return {
        **exam.measure(ranker),
        **_cold_counts(held_out.rows, ranker.model.data),
        "repeats_dropped": held_out.repeats,
    }


def _cold_counts(rows: Interactions, trained_on: Interactions) -> dict[str, int]:
    """Held-out users and items with no training rows."""
    users, items = rows.seen.counts > 0, rows.item_counts > 0
    warm_users = users[: trained_on.user_count] & (trained_on.seen.counts > 0).cpu()
    warm_items = items[: trained_on.item_count] & (trained_on.item_counts > 0).cpu()
    return {"cold_users": int(users.sum() - warm_users.sum()), "cold_items": int(items.sum() - warm_items.sum())}
