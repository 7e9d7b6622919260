"""A model's metrics on held-out rows."""

from typing import TYPE_CHECKING

from penchant.datamodules.data.holdout import HeldOut
from penchant.evaluation.evaluator import Evaluator, Scorer
from penchant.evaluation.held_out import counts_of, evaluator_for
from penchant.evaluation.ratings import RatingEvaluator
from penchant.evaluation.settings import EvalSettings
from penchant.models.base.abilities import FoldIn, described_by
from penchant.models.base.cold_metrics import cold_item_metrics, cold_rating_metrics
from penchant.models.base.lifecycle import folded_in, with_history
from penchant.models.base.ranker import Ranker
from penchant.models.base.segments import NewUserLists, segment_metrics
from penchant.models.base.sharded_scorer import ShardedScorer

if TYPE_CHECKING:
    from penchant.models.base.model import Model


def scorer_for(model: Model, held_out: HeldOut | None) -> Scorer:
    """A scorer of the model for held-out rows. With `data.split=users`, their users are first folded in."""
    if model.data.shard:
        return ShardedScorer(Ranker(model))
    if held_out and held_out.by_fold_in and (isinstance(model, FoldIn) or model.max_epochs):
        model.clear_caches()  # it may still be training
        return Ranker(model).with_users_of(folded_in(model, held_out.known))
    return Ranker(model)


def test_metrics(model: Model, held_out: HeldOut, settings: EvalSettings) -> dict[str, float] | None:
    """Every test metric, once the rows before `held_out` are in the histories. None if no row can be scored."""
    model = model if held_out.by_fold_in else with_history(model, held_out.known)
    evaluator = evaluator_for(held_out, model.data, model.feedback, model.device, settings, final=True)
    if evaluator is None:
        return None
    return all_metrics(evaluator, model, held_out, settings)


def all_metrics(
    evaluator: Evaluator, model: Model, held_out: HeldOut, settings: EvalSettings, scorer: Scorer | None = None
) -> dict[str, float]:
    """Measure a model overall and by segment, such as new users and cold items.

    Args:
        evaluator: A final evaluator of `held_out`.
        model: The trained model.
        held_out: The test rows.
        settings: The `eval.*` settings.
        scorer: Takes the place of the model's own, as under business rules.

    Returns:
        The metrics, and counts such as `cold_users`, by name.
    """
    scorer = scorer or scorer_for(model, held_out)
    results = evaluator.measure(scorer) | counts_of(held_out, model.data)
    if isinstance(evaluator, RatingEvaluator):
        return results | cold_rating_metrics(evaluator, held_out, model.data)
    new_user_lists = NewUserLists(Ranker(model).fallback.item_scores, scorer, described_by(model, "user"))
    results |= segment_metrics(held_out, model.data, scorer, new_user_lists, settings.k[0])
    if (described := described_by(model, "item")) is not None:
        results |= cold_item_metrics(held_out, model.data, described, scorer, settings.k[0])
    return results
