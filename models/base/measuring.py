"""A model's metrics on held-out rows."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from penchant.datamodules.data.holdout import HeldOut
from penchant.evaluation.evaluator import Evaluator, Scorer
from penchant.evaluation.held_out import counts_of, evaluator_for
from penchant.evaluation.ratings import RatingEvaluator
from penchant.evaluation.settings import EvalSettings
from penchant.kernels import Sparse, moved, ranks
from penchant.models.base.abilities import FoldIn, described_by
from penchant.models.base.cold_metrics import cold_item_metrics, cold_rating_metrics
from penchant.models.base.lifecycle import folded_in, with_history
from penchant.models.base.ranker import Ranker
from penchant.models.base.segments import NewUserLists, segment_metrics

if TYPE_CHECKING:
    from penchant.models.base.model import Model


def scorer_for(model: Model, held_out: HeldOut | None) -> Scorer:
    """What scores those rows. Users who were held out whole are first fitted to their earlier rows."""
    if model.data.shard:
        return ShardedScorer(Ranker(model))
    if held_out and held_out.by_fold_in and (isinstance(model, FoldIn) or model.max_epochs):
        model.clear_caches()  # it may still be training
        return Ranker(model).with_users_of(folded_in(model, held_out.known))
    return Ranker(model)


def test_metrics(model: Model, held_out: HeldOut, settings: EvalSettings) -> dict[str, float] | None:
    """Every metric, for the model with each user's history up to the held-out rows. None if none can be scored."""
    model = model if held_out.by_fold_in else with_history(model, held_out.known)
    evaluator = evaluator_for(held_out, model.data, model.feedback, model.device, settings, final=True)
    if evaluator is None:
        return None
    return all_metrics(evaluator, model, held_out, settings)


def all_metrics(
    evaluator: Evaluator, model: Model, held_out: HeldOut, settings: EvalSettings, scorer: Scorer | None = None
) -> dict[str, float]:
    """Those of a final evaluator, with the counts and the segments. `scorer` takes the place of the model's own."""
    scorer = scorer or scorer_for(model, held_out)
    results = evaluator.measure(scorer) | counts_of(held_out, model.data)
    if isinstance(evaluator, RatingEvaluator):
        return results | cold_rating_metrics(evaluator, held_out, model.data)
    strangers = NewUserLists(Ranker(model).fallback.item_scores, scorer, described_by(model, "user"))
    results |= segment_metrics(held_out, model.data, scorer, strangers, settings.k[0])
    if (described := described_by(model, "item")) is not None:
        results |= cold_item_metrics(held_out, model.data, described, scorer, settings.k[0])
    return results


class ShardedScorer:
    """In a distributed fit each rank scores its own users, so none is scored twice, and all get every answer."""

    def __init__(self, ranker: Ranker) -> None:
        assert ranker.model.data.shard is not None
        self.ranker, self.bounds = ranker, ranker.model.data.shard.users

    def _shared(self, users: Tensor, work: Callable[[Tensor], tuple[Tensor, ...]]) -> list[Tensor]:
        owners = torch.bucketize(users.long(), users.new_tensor(self.bounds[1:-1]).long(), right=True)
        ours = (owners == ranks.rank()).nonzero().squeeze(1)
        parts = ranks.pooled(moved(work(ours), "cpu") if len(ours) else None)
        back = owners.argsort(stable=True).argsort()
        return [torch.cat(column).to(users.device)[back] for column in zip(*filter(None, parts), strict=True)]

    def predict(
        self, users: Tensor, items: Tensor, times: Tensor | None = None, contexts: Tensor | None = None
    ) -> Tensor:
        def ours(n: Tensor) -> tuple[Tensor]:
            return (
                self.ranker.predict(
                    users[n], items[n], *(None if each is None else each[n] for each in (times, contexts))
                ),
            )

        return self._shared(users, ours)[0]

    def score_all(self, users: Tensor) -> Tensor:
        return self._shared(users, lambda n: (self.ranker.score_all(users[n]),))[0]

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        items, scores = self._shared(users, lambda n: self.ranker.top_k(users[n], k, seen, allowed))
        return items, scores
