"""Recency and trend, for any ranking model:

    score(u, i) = lift_i^trend · base(u, i) + trend_weight · (a typical score) · √(recent_i / that of the top items)

`recent_i` is the item's faded count, and `lift_i` is its share of recent events over its share of all events.
`base` is the model's own score, with `RECENT_SHARE` of the user's side replaced by their faded history.
Each class here keeps the fast route to top-k that its kind of model has.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from penchant.datamodules.data import columns
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError
from penchant.models.base import abilities
from penchant.models.base.abilities import Parts, Vectors
from penchant.models.base.fading import fade_after_the_end, faded_counts, in_time_units, recent_popularity
from penchant.models.base.votes import ScoresByVotes, Votes

if TYPE_CHECKING:
    from penchant.models.base.model import Model

RECENT_SHARE = 0.85
PRIOR_EVENTS = 10  # an item's lift starts from this many events at the usual rate
TOP_ITEMS, SCORED_PAIRS = 10, 2048
RIDGE = 0.3  # times the mean eigenvalue of the items' Gramian


class Trend(NamedTuple):
    scales: Tensor  # each item's multiplier
    bonuses: Tensor  # and what is then added


def asks_for_time(model: Model) -> bool:
    settings = model.settings
    return not model.handles_time and bool(settings.half_life or settings.trend or settings.trend_weight)


def with_time(model: Model, vectors: Vectors | None, time: float | None, trained: Any) -> TimedScores:
    """The model's scores with recency and trend, as of a time or else of the end of the data.

    Args:
        model: A trained ranking model.
        vectors: The model's own, if it has any.
        time: The moment to score at, in Unix seconds.
        trained: If `model` is of folded-in users, this function's result for the model that was trained.

    Returns:
        A wrapper with the model's scoring methods.
    """
    if isinstance(model, abilities.ItemItem):
        return TimedVotes(model, time, trained)
    if vectors and vectors.complete and not vectors.link:
        return TimedVectors(model, time, trained, vectors)
    if model.settings.half_life:
        raise InputError("model.half_life needs a model whose score is an inner product. Write `vectors` for it.")
    return TimedScores(model, time, trained)


@torch.no_grad()
def can_fade(model: Model) -> bool:
    vectors = model.vectors() if isinstance(model, abilities.InnerProduct) else None
    return isinstance(model, abilities.ItemItem) or bool(vectors and vectors.complete and not vectors.link)


class TimedScores:
    """For a model of which only `score` is known. It gets trend alone."""

    def __init__(self, model: Model, time: float | None, trained: Any) -> None:
        self.model, self.data, self.time, self.trained = model, model.data, time, trained
        self.settings = model.settings
        self.half_life = self.settings.half_life and in_time_units(self.settings.half_life, self.data)

    @cached_property
    def trend(self) -> Trend:
        if self.trained:
            return self.trained.trend
        data, settings = self.data, self.settings
        if not (settings.trend or settings.trend_weight):
            return Trend(data.values.new_ones(data.item_count), data.values.new_zeros(data.item_count))
        recent = recent_popularity(data, settings.recent_half_life(data), self.time)
        always = recent_popularity(data, torch.inf, self.time)
        usual_rate = (recent.sum() / always.sum()).nan_to_num(1).clamp(min=1e-12)
        lifts = (recent / usual_rate + PRIOR_EVENTS) / (always + PRIOR_EVENTS)
        top = recent.topk(min(TOP_ITEMS, len(recent))).values.mean().clamp(min=1e-12)
        bonuses = (settings.trend_weight or 0) * self._typical_score() * (recent / top).sqrt()
        return Trend(lifts ** float(settings.trend or 0), bonuses)

    def _typical_score(self) -> Tensor:
        """The mean size of a positive's score, so that `trend_weight` means about the same for every model."""
        positives = self.data.positives
        entries = torch.arange(
            0, len(positives.indices), len(positives.indices) // SCORED_PAIRS + 1, device=self.model.device
        )
        users = torch.searchsorted(positives.indptr, entries, right=True, out_int32=True) - 1
        return self.model.score(users, positives.indices[entries]).abs().mean().detach()

    @cached_property
    def recent_share(self) -> float:
        """As time passes with no new rows, a user's recent interests give way to their lasting ones."""
        if not self.half_life:
            return 0
        return RECENT_SHARE * fade_after_the_end((self.trained or self).data, self.half_life, self.time)

    @cached_property
    def history_weights(self) -> Tensor:
        """A faded count for each positive. The square root keeps a much-repeated item from outweighing the rest."""
        counts = (faded_counts(block, self.half_life, self.time) for block in self.data.in_blocks())
        return columns.joined((each.sqrt_() if self.data.calendar else each for each in counts), self.data.values)

    def weighted_blocks(self) -> Iterator[tuple[Interactions, Tensor]]:
        """Each block of the data, with its positives' `history_weights`."""
        weights = self.history_weights
        for block in self.data.in_blocks():
            count = len(block.positives.indices)
            yield block, weights[:count]
            weights = weights[count:]

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.model.score(users, items) * self.trend.scales[items] + self.trend.bonuses[items]

    def score_all(self, users: Tensor) -> Tensor | None:
        scores = self.model.score_all(users) if isinstance(self.model, abilities.DenseScores) else None
        return None if scores is None else scores * self.trend.scales + self.trend.bonuses

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        """The parts of the base score, and then all that the trend adds to it."""
        parts = self._parts_before_trend(user, item)
        gain = sum(parts.values()) * (float(self.trend.scales[item]) - 1) + float(self.trend.bonuses[item])
        return parts | {"trend": gain} if self.settings.trend or self.settings.trend_weight else parts

    def _parts_before_trend(self, user: int, item: int) -> Parts:
        if not isinstance(self.model, abilities.Explains):
            raise abilities.cannot("implicit", "explain a score")
        return self.model.explain(user, item, self.time)


class TimedVectors(TimedScores):
    """A user's recent vector is the ridge fit (QᵀQ + λI)⁻¹ Σ w_j q_j, made as long as their trained one.

    The trend scales the item vectors, and adds one column.
    """

    def __init__(self, model: Model, time: float | None, trained: Any, own: Vectors) -> None:
        super().__init__(model, time, trained)
        self.own = own

    @cached_property
    def inverse_gramian(self) -> Tensor:
        if self.trained:
            return self.trained.inverse_gramian
        gramian = (self.own.items.T @ self.own.items).double()
        gramian.diagonal().add_(RIDGE * gramian.trace() / len(gramian) + 1e-12)
        return gramian.inverse().float()

    @cached_property
    def recent_users(self) -> tuple[Tensor, Tensor]:
        """The recent vectors, and what each was multiplied by."""
        items = self.own.items.contiguous()
        sums = (block.positives.times(items, weights) for block, weights in self.weighted_blocks())
        fitted = columns.joined((each @ self.inverse_gramian for each in sums), self.data.values)
        stretches = (self.own.users.norm(dim=1) / fitted.norm(dim=1)).nan_to_num(0, 0)
        return fitted.mul_(stretches[:, None]), stretches

    @cached_property
    def adjusted(self) -> Vectors:
        shares = self.recent_share * (self.data.positives.counts > 0)[:, None]  # one with no history has only features
        users = self.own.users.lerp(self.recent_users[0], shares) if self.half_life else self.own.users
        if self.trained:
            items = self.trained.adjusted.items
        else:
            items = self.own.items * self.trend.scales[:, None]
            items = torch.column_stack([items, self.trend.bonuses]) if self.settings.trend_weight else items
        return Vectors(pad(users, (0, items.shape[1] - users.shape[1]), value=1), items, self.own.offsets)

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        vectors = self.adjusted
        products = (vectors.users.index_select(0, users) * vectors.items.index_select(0, items)).sum(1)
        return products if vectors.offsets is None else products + vectors.offsets[users]

    def score_all(self, users: Tensor) -> None:
        """The ranker multiplies the vectors."""

    def _parts_before_trend(self, user: int, item: int) -> Parts:
        lasting = 1 - self.recent_share * bool(self.data.positives.counts[user])
        parts = {name: lasting * part for name, part in super()._parts_before_trend(user, item).items()}
        if self.half_life:
            positives, items = self.data.positives, self.own.items
            history = positives.indices[entries := slice(*positives.indptr[user : user + 2].tolist())]
            shares = self.history_weights[entries] * (items[history] @ (self.inverse_gramian @ items[item]))
            shares *= self.recent_share * self.recent_users[1][user]
            for other, share in zip(history.tolist(), shares.tolist(), strict=True):
                parts[other] = parts.get(other, 0) + share
        return parts


class TimedVotes(ScoresByVotes, TimedScores):
    """For a model that sums item-to-item weights. A user's faded weights add up to the length of their history."""

    @cached_property
    def votes(self) -> Votes:
        assert isinstance(self.model, abilities.ItemItem)
        positives, weights = self.data.positives, None
        if self.half_life:
            stretches = (positives.counts / positives.sum_rows(self.history_weights)).nan_to_num(0, 0)
            weights = 1 - self.recent_share + self.recent_share * self.history_weights * stretches[positives.rows]
        matrix = self.trained.votes.matrix if self.trained else self.model.item_matrix.with_trend(*self.trend)
        return Votes(matrix, positives, weights)
