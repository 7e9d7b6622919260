"""The simple baseline that a model is tested beside."""

from dataclasses import replace
from typing import Any

import torch

from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.items import ItemMetadata
from penchant.evaluation.content_baseline import ContentBaseline
from penchant.evaluation.evaluator import Evaluator
from penchant.evaluation.held_out import counts_of, evaluator_for
from penchant.evaluation.monitors import higher_is_better
from penchant.evaluation.settings import EvalSettings
from penchant.kernels import moved
from penchant.models import Model
from penchant.models.base.cold_metrics import cold_item_metrics
from penchant.models.base.measuring import all_metrics, scorer_for
from penchant.models.base.picking import pick_settings
from penchant.training.config import RunConfig
from penchant.training.distributed import fit_on_all_ranks
from penchant.training.fitting import Outputs, fit_model

BIASES_FOR_LABELS = {"factors": 0, "item_biases": True, "given_features": False}


def baseline_metrics(
    model: Model, held_out: HeldOut, val: HeldOut | None, evaluator: Evaluator, settings: EvalSettings
) -> tuple[str, dict[str, float]]:
    """The baseline's name and metrics. Items with no rows are ranked by the content baseline."""
    features = model.data.features("item") if model.feedback == "implicit" else None
    content = features and ContentBaseline(model.data, features)
    if content and held_out.among is not None:
        return "content ridge", evaluator.measure(content) | counts_of(held_out, model.data)
    title, strongest = _strongest_baseline(model, held_out, val, settings)
    metrics = all_metrics(evaluator, strongest, held_out, settings)
    if features and content:
        metrics |= cold_item_metrics(held_out, model.data, features.described, content, settings.k[0])
    return title, metrics


def _strongest_baseline(
    model: Model, held_out: HeldOut, val: HeldOut | None, settings: EvalSettings
) -> tuple[str, Model]:
    """The best of the baselines that apply to the data, trained on the model's rows.

    It is chosen on the test rows, which can only make it harder to beat.
    """
    data, device = replace(model.data, metadata=ItemMetadata()), model.device
    if model.feedback != "implicit":
        name, keywords = ("bias", {}) if model.feedback == "ratings" else ("logistic", BIASES_FOR_LABELS)
        return "bias", _fitted(name, keywords, data)
    names = ["popular", *["trending"] * (data.times is not None and data.calendar), *["repeat"] * data.repeats]
    baselines = {name: _fitted(name, _picked_settings(name, val, settings, device), data) for name in names}
    if len(names) == 1 or not (evaluator := evaluator_for(held_out, data, "implicit", device, settings, final=False)):
        return "popular", baselines["popular"]
    sign = 1 if higher_is_better(evaluator.monitor) else -1
    return max(
        baselines.items(), key=lambda each: sign * evaluator.measure(scorer_for(each[1], held_out))[evaluator.monitor]
    )


def _picked_settings(name: str, val: HeldOut | None, settings: EvalSettings, device: torch.device) -> dict[str, Any]:
    """A baseline's half-life is picked on validation, as the model's is."""
    if name == "popular" or val is None or val.by_fold_in:
        return {}
    baseline = _fitted(name, {}, moved(val.known, device))
    evaluator = evaluator_for(val, baseline.data, "implicit", device, settings, final=False)
    return pick_settings(baseline, {"half_life"}, evaluator, val) if evaluator else {}


def _fitted(name: str, keywords: dict[str, Any], data: Interactions) -> Model:
    config = RunConfig.from_keywords(name, keywords, trainer={"accelerator": data.values.device.type})
    fit = fit_on_all_ranks if data.totals and config.model.max_epochs else fit_model  # on every rank's rows
    return fit(config, config.datamodule.with_parts(data), None, Outputs())[0]
