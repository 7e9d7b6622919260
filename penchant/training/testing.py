"""A model's test metrics, beside a simple baseline's."""

import logging
from typing import Any

from penchant.datamodules.data.holdout import HeldOut
from penchant.evaluation.bootstrap import intervals
from penchant.evaluation.breakdown import breakdown
from penchant.evaluation.evaluator import Evaluator
from penchant.evaluation.held_out import NOTHING_TO_TEST, evaluator_for
from penchant.evaluation.monitors import higher_is_better
from penchant.evaluation.settings import EvalSettings
from penchant.models import Model
from penchant.models.base.measuring import all_metrics, scorer_for
from penchant.training.baselines import baseline_metrics

log = logging.getLogger(__name__)


def measured(evaluator: Evaluator, model: Model, held_out: HeldOut) -> dict[str, float]:
    """The model's metrics on the evaluator's rows, with their 95% intervals."""
    return evaluator.measure(scorer_for(model, held_out)) | intervals(evaluator.resamples())


def test(model: Model, held_out: HeldOut, val: HeldOut | None, settings: EvalSettings) -> dict[str, Any]:
    """Test a model and its baseline.

    Args:
        model: The trained model.
        held_out: The test rows.
        val: The validation rows, on which the baseline's half-life is picked.
        settings: The `eval.*` settings.

    Returns:
        The `test`, `baseline`, `baseline_model`, `gain`, `breakdown` and `groups` of a run's metrics, or nothing if
        no row can be scored.
    """
    evaluator = evaluator_for(held_out, model.data, model.feedback, model.device, settings, final=True)
    if evaluator is None:
        log.warning(f"There are no test metrics: {NOTHING_TO_TEST}.")
        return {}
    results = all_metrics(evaluator, model, held_out, settings)
    resamples, (counts, totals) = evaluator.resamples(), evaluator.by_group()
    groups = {name: each[counts > 0].tolist() for name, each in {"counts": counts, **totals}.items()}
    curves = breakdown(evaluator.outcomes, held_out.rows_per_user(model.data).to(model.device), model.data.item_counts)

    title, baseline = baseline_metrics(model, held_out, val, evaluator, settings)
    name = evaluator.monitor
    sign = 1 if higher_is_better(name) else -1
    gain = {name: sign * (results[name] - baseline[name])} if name in results else {}
    if name in resamples:
        gain |= intervals({name: sign * (resamples[name] - evaluator.resamples()[name])})
    comparison = {"baseline": baseline, "baseline_model": title, "gain": gain}
    return {"test": results, **comparison, "breakdown": curves, "groups": groups}


def baseline_comparison(metrics: dict[str, Any]) -> str | None:
    """A warning if a run's metrics show that the model is not clearly better than its baseline, or else None."""
    if not metrics.get("gain") or metrics["model"] in (metrics["baseline_model"], "popular", "trending", "repeat"):
        return None
    name, gain = next(iter(metrics["gain"].items()))
    if gain <= 0:
        return f"{metrics['model']} does not beat the baseline on {name}."
    if metrics["gain"].get(f"{name}_low", gain if name in ("auc", "percentile_rank") else 0) <= 0:
        return f"{metrics['model']} does not clearly beat the baseline on {name}: its gain could be chance."
    return None
