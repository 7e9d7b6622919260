"""What each user has had before: the baseline for groceries, music and anything else that people come back to."""

from functools import cached_property
from typing import Annotated, Any, Self

import torch
from torch import Tensor

from penchant.datamodules.data.dataset import Needs
from penchant.models.base.fading import faded_counts, in_time_units
from penchant.models.base.fallback import trending_or_popular
from penchant.models.base.model import Model
from penchant.models.base.time_settings import Choices, only_off, usual_half_lives
from penchant.models.base.votes import ItemMatrix, ScoresByVotes, Votes

TIE_BREAK = 1e-3
TREND_BREAKS_TIES = (
    "repeat uses the trend only to break ties. "
    "Leave this setting out, or give it to a model such as ials, with data.repeats=true"
)


class Repeat(ScoresByVotes, Model, name="repeat"):
    """score(u, i) = Σ 0.5^(age / half_life) over the user's own events of the item, aged from their last event.

    What is trending breaks ties, and fills a short list. With no times, the score is the pair's value.
    """

    class Settings(Model.Settings):
        trend: Annotated[Any, only_off(TREND_BREAKS_TIES)] = None
        trend_weight: Annotated[Any, only_off(TREND_BREAKS_TIES)] = None

    max_epochs = 0
    handles_time = True

    @property
    def can_score_at_a_time(self) -> bool:
        return False

    def needs(self) -> Needs:
        return Needs(self.feedback, repeats=True)

    @cached_property
    def matrix(self) -> ItemMatrix:
        """Each item votes for itself."""
        _, trending = trending_or_popular(self.data, self.settings)
        items, ones = torch.arange(len(trending), dtype=torch.int32, device=trending.device), torch.ones_like(trending)
        return ItemMatrix(items[:, None], ones[:, None]).with_trend(ones, TIE_BREAK * trending / trending.max())

    @cached_property
    def votes(self) -> Votes:
        return Votes(self.matrix, self.data.positives, self._own_counts())

    def _own_counts(self) -> Tensor:
        data, half_life = self.data, self.settings.half_life
        if data.times is None:
            return data.values[data.is_positive(data.values)]
        if half_life is None:
            half_life = usual_half_lives(data, [1 / 6])[0] if data.calendar else 8
        return faded_counts(data, in_time_units(half_life, data) if half_life else torch.inf, None)

    def fold_in(self, new_users: Self) -> None:
        """Users have no weights, so this only shares what is trending."""
        new_users.matrix = self.matrix

    def validation_choices(self) -> Choices:
        data = self.data
        if data.times is not None:
            yield (
                "half_life",
                usual_half_lives(data, [1 / 6, 1 / 30, 1 / 12, 1 / 3, 1]) if data.calendar else [8, 2, 30, 200],
            )
