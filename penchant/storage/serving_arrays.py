"""What a model file keeps so that questions can be answered without the module, and so without importing torch."""

from typing import Any

import torch
from torch import Tensor

from penchant.datamodules.data import columns
from penchant.datamodules.data.interactions import Interactions
from penchant.models import ImplicitALS, Model
from penchant.models.base.abilities import described_by, embeddings_of
from penchant.models.base.factors import FactorModel
from penchant.models.base.features import FeatureFactorModel
from penchant.models.base.ranker import Ranker
from penchant.models.base.rating import Scale
from penchant.models.base.recency import TimedVectors


@torch.no_grad()
def serving_arrays(ranker: Ranker, weights: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The metadata under `serving`, and the tensors `serving.*`. One that is also a weight is only named."""
    model, data, fallback = ranker.model, ranker.model.data, ranker.fallback
    ranking = model.feedback == "implicit"
    tensors = {
        "user_support": (data.positives if ranking else data.seen).counts.int(),
        "item_support": (data.popularity if ranking else data.item_counts).int(),
        "item_counts": data.item_counts.int(),
        "described_items": _described_items(model),
        "described_users": described_by(model, "user"),
        "fallback_items": fallback.item_scores,
        "fallback_users": fallback.user_scores,
        "user_embeddings": embeddings_of(model, "user"),
        "item_embeddings": embeddings_of(model, "item"),
    }
    about: dict[str, Any] = {
        "feedback": model.feedback,
        "fallback": {"source": fallback.source, "default": None if ranking else fallback.default},
        "liked_value": _positive_value(data, ranking),
        "latest_time": None if data.times is None else float(columns.largest(data.times)),
        "scale": None,
        "closed_form": None,
        "recency": None,
    }
    vectors = ranker.vectors
    scale = vectors and getattr(vectors.link, "__self__", None)  # any other link is code, which a file cannot keep
    if vectors is not None and vectors.complete and (vectors.link is None or isinstance(scale, Scale)):
        tensors |= {"user_vectors": vectors.users, "item_vectors": vectors.items, "user_offsets": vectors.offsets}
        about["closed_form"] = _closed_form(ranker)
        if about["closed_form"] and isinstance(ranker.scorer, TimedVectors):
            about["recency"], recency_tensors = _recency(ranker.scorer)
            tensors |= recency_tensors
        if isinstance(scale, Scale):
            numbers = {name: float(getattr(scale, name)) for name in ("origin", "unit", "low", "high")}
            about["scale"] = numbers | {"sigmoid": scale.sigmoid}
    kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    aliases = {name: other for name in kept for other in weights if kept[name].is_set_to(weights[other])}
    return about | {"aliases": aliases}, {f"serving.{name}": kept[name] for name in kept if name not in aliases}


def _described_items(model: Model) -> Tensor:
    """Items that the model can score with no rows, from their features or parents."""
    if (described := described_by(model, "item")) is not None:
        return described
    data = model.data
    features, taxonomy = data.metadata.features, data.metadata.taxonomy
    described = torch.zeros_like(data.item_counts, dtype=torch.bool)
    if features is not None:
        described |= features.any(1)
    if taxonomy is not None:
        described |= taxonomy.nodes.counts > 0
    return described


def _positive_value(data: Interactions, ranking: bool) -> float:
    """What an item is worth in a history that gives no values: the top rating, or else a typical positive value."""
    if not ranking:
        return float(columns.largest(data.values))
    values = columns.sample(data.values, 50_000)
    return float(values[data.is_positive(values)].median().nan_to_num(max(data.min_value or 1, 1)))


def _closed_form(ranker: Ranker) -> str | None:
    """Which of `penchant.serving.closed_forms` does what the module does."""
    model = ranker.model
    if not isinstance(model, FactorModel) or not (ranker.scorer is model or type(ranker.scorer) is TimedVectors):
        return None
    if type(model).explain not in (FactorModel.explain, FeatureFactorModel.explain):
        return None
    if isinstance(model, ImplicitALS) and type(model) is not ImplicitALS:
        return None
    return "least squares" if type(model) is ImplicitALS else "ridge fit"


def _recency(timed: TimedVectors) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """What `penchant.serving.closed_forms.Recency` needs."""
    data, has_trend = timed.data, bool(timed.settings.trend or timed.settings.trend_weight)
    tensors = {"own_user_vectors": timed.own.users, "own_item_vectors": timed.own.items}
    tensors |= {"trend_scales": timed.trend.scales, "trend_bonuses": timed.trend.bonuses}
    if timed.half_life:
        weights = (
            torch.zeros_like(block.values).masked_scatter_(block.is_positive(block.values), of_positives)
            for block, of_positives in timed.weighted_blocks()
        )
        tensors |= {"history_weights": columns.joined(weights, data.values), "inverse_gramian": timed.inverse_gramian}
    return {"half_life": timed.half_life, "share": timed.recent_share, "has_trend": has_trend}, tensors
