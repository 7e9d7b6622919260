"""A model's test metrics, beside a simple baseline's."""

import logging
from dataclasses import replace
from typing import Any

from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.items import ItemMetadata
from penchant.datamodules.data.settings import Feedback
from penchant.evaluation.bootstrap import intervals
from penchant.evaluation.breakdown import breakdown
from penchant.evaluation.evaluator import Evaluator
from penchant.evaluation.held_out import NOTHING_TO_TEST, counts_of, evaluator_for
from penchant.evaluation.monitors import higher_is_better
from penchant.evaluation.settings import EvalSettings
from penchant.models import Model
from penchant.models.base.measuring import scorer_for
from penchant.training.config import RunConfig
from penchant.training.fitting import Outputs, fit_model

BASELINES: dict[Feedback, tuple[str, dict[str, Any]]] = {
    "implicit": ("popular", {}),
    "ratings": ("bias", {}),
    "labels": ("logistic", {"factors": 0, "item_biases": True, "given_features": False}),
}

log = logging.getLogger(__name__)


def measured(evaluator: Evaluator, model: Model, held_out: HeldOut) -> dict[str, float]:
    """The metrics, with their intervals."""
    return evaluator.measure(scorer_for(model, held_out)) | intervals(evaluator.resamples())


def test(model: Model, held_out: HeldOut, settings: EvalSettings) -> dict[str, Any]:
    """The `test` and `baseline` parts of a run's metrics, and the gain from one to the other."""
    evaluator = evaluator_for(held_out, model.data, model.feedback, model.device, settings, final=True)
    if evaluator is None:
        log.warning(f"There are no test metrics: {NOTHING_TO_TEST}.")
        return {}
    results = evaluator.measure(scorer_for(model, held_out)) | counts_of(held_out, model.data)
    resamples = evaluator.resamples()
    curves = breakdown(evaluator.outcomes, held_out.rows_per_user(model.data).to(model.device), model.data.item_counts)

    baseline = evaluator.measure(scorer_for(_baseline(model), held_out))
    name = evaluator.monitor
    sign = 1 if higher_is_better(name) else -1
    gain = {name: sign * (results[name] - baseline[name])} if name in results else {}
    if name in resamples:
        gain |= intervals({name: sign * (resamples[name] - evaluator.resamples()[name])})
    return {"test": results, "baseline": baseline, "gain": gain, "breakdown": curves}


def _baseline(model: Model) -> Model:
    """Trained on the same rows as the model."""
    config = RunConfig.from_keywords(*BASELINES[model.feedback], trainer={"accelerator": model.device.type})
    return fit_model(
        config, config.datamodule.with_parts(replace(model.data, metadata=ItemMetadata())), None, Outputs()
    )[0]


def baseline_comparison(metrics: dict[str, Any]) -> str | None:
    """What to tell the user if a model is no better than its baseline."""
    if not metrics.get("gain") or metrics["model"] in ("popular", "bias"):
        return None
    name, gain = next(iter(metrics["gain"].items()))
    if gain <= 0:
        return f"{metrics['model']} does not beat the baseline on {name}."
    if metrics["gain"].get(f"{name}_low", gain if name in ("auc", "percentile_rank") else 0) <= 0:
        return f"{metrics['model']} does not clearly beat the baseline on {name}: its gain could be chance."
    return None
