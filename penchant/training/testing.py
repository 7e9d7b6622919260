"""The exam and the baseline that suit a kind of feedback."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.items import ItemMetadata
from penchant.datamodules.data.settings import Feedback
from penchant.errors import InputError
from penchant.evaluation.bootstrap import intervals
from penchant.evaluation.breakdown import breakdown
from penchant.evaluation.evaluator import Evaluator
from penchant.evaluation.ranking import RankingEvaluator
from penchant.evaluation.ratings import RatingEvaluator
from penchant.kernels import moved
from penchant.models import Model, Popular
from penchant.models.base.lifecycle import folded_in, for_users
from penchant.models.base.ranker import Ranker
from penchant.training.config import RunConfig
from penchant.training.fitting import Outputs, fit_model

BASELINES: dict[Feedback, tuple[str, dict[str, Any]]] = {
    "implicit": ("popular", {}),
    "ratings": ("bias", {}),
    "labels": ("logistic", {"factors": 0, "item_biases": True, "given_features": False}),
}

NOTHING_TO_TEST = "every row was trained on, is not a like, or has an unknown user"

log = logging.getLogger(__name__)


class AdaptedEvaluator:
    """The same exam, sat by what `adapt` makes of a scorer."""

    def __init__(self, evaluator: Evaluator, adapt: Callable[[Any], Any]) -> None:
        self.evaluator, self.adapt = evaluator, adapt

    def __getattr__(self, name: str) -> Any:
        return getattr(self.evaluator, name)

    def measure(self, scorer: Any) -> dict[str, float]:
        return self.evaluator.measure(self.adapt(scorer))


def _with_new_users(history: Interactions, ranker: Ranker) -> Ranker:
    """For held-out users, fitted to their earlier rows."""
    model = ranker.model
    if isinstance(model, Popular):  # the same for everyone
        return ranker
    # A copy, since a model keeps what it derives from its weights, and these may still be training.
    copy = for_users(model, model.data, torch.arange(model.data.user_count, device=model.device))
    return ranker.with_users_of(folded_in(copy, history))


def require_fold_in(kind: type[Model]) -> None:
    if kind.fold_in is Model.fold_in and kind is not Popular:
        raise InputError(f"{kind.name} cannot fit new users, as data.split=users needs. Try ials, or another split.")


def evaluator_for(
    held_out: HeldOut, trained_on: Interactions, feedback: Feedback, device: torch.device, final: bool
) -> Evaluator | None:
    """None if no held-out row can be scored."""
    rows = moved(held_out.rows, device)
    evaluator: Evaluator
    if feedback == "implicit":
        values, seen = rows.values[rows.is_positive(rows.values)], moved(held_out.known.seen, device)
        warm = (held_out.rows_per_user(trained_on) > 0).to(device)
        evaluator = RankingEvaluator(
            rows.positives, values, seen, warm, trained_on.popularity.to(device), final, rows.triples
        )
        size = len(evaluator.users)
    else:
        evaluator = RatingEvaluator(
            rows.seen.rows, rows.seen.indices, rows.times, rows.values, feedback == "labels", final
        )
        size = len(rows)
    if not size:
        return None
    return AdaptedEvaluator(evaluator, partial(_with_new_users, held_out.known)) if held_out.by_fold_in else evaluator


def figures(evaluator: Evaluator, model: Model) -> dict[str, float]:
    return evaluator.measure(Ranker(model)) | intervals(evaluator.resamples())


def test(model: Model, held_out: HeldOut) -> dict[str, Any]:
    """The `test` and `baseline` parts of the metrics, and the gain from one to the other."""
    evaluator = evaluator_for(held_out, model.data, model.feedback, model.device, final=True)
    if evaluator is None:
        log.warning(f"There are no test metrics: {NOTHING_TO_TEST}.")
        return {}
    measured, resamples, name = results(evaluator, Ranker(model), held_out), evaluator.resamples(), evaluator.monitor
    curves = breakdown(evaluator.outcomes, held_out.rows_per_user(model.data).to(model.device), model.data.item_counts)
    config = RunConfig.from_keywords(*BASELINES[model.feedback], trainer={"accelerator": model.device.type})
    baseline = evaluator.measure(
        Ranker(fit_model(config, replace(model.data, metadata=ItemMetadata()), None, None, Outputs())[0])
    )
    sign = 1 if evaluator.higher_is_better else -1
    gain = {name: sign * (measured[name] - baseline[name])}
    gain |= intervals({name: sign * (resamples[name] - evaluator.resamples()[name])})
    return {"test": measured, "baseline": baseline, "gain": gain, "breakdown": curves}


def baseline_comparison(metrics: dict[str, Any]) -> str | None:
    """What to tell the user if a model is no better than its baseline."""
    if "gain" not in metrics or metrics["model"] in ("popular", "bias"):
        return None
    name, gain = next(iter(metrics["gain"].items()))
    if gain <= 0:
        return f"{metrics['model']} does not beat the baseline on {name}."
    if metrics["gain"].get(f"{name}_low", 0) <= 0:
        return f"{metrics['model']} does not clearly beat the baseline on {name}: its gain could be chance."
    return None


def results(evaluator: Evaluator, ranker: Ranker, held_out: HeldOut) -> dict[str, float]:
    return evaluator.measure(ranker) | _cold_counts(held_out, ranker.model.data) | {"repeats_dropped": held_out.repeats}


def _cold_counts(held_out: HeldOut, trained_on: Interactions) -> dict[str, int]:
    """Held-out users and items with no training rows."""
    users, items = held_out.rows.seen.counts > 0, held_out.rows.item_counts > 0
    warm_users = users[: trained_on.user_count] & (held_out.rows_per_user(trained_on) > 0).cpu()
    warm_items = items[: trained_on.item_count] & (trained_on.item_counts > 0).cpu()
    return {"cold_users": int(users.sum() - warm_users.sum()), "cold_items": int(items.sum() - warm_items.sum())}
