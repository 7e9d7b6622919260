"""What is popular now: the baseline that a model must beat to be of use next week."""

from functools import cached_property
from typing import Annotated, Any, Self

import torch
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.models.base.abilities import Parts, Vectors
from penchant.models.base.fading import fade_after_the_end, in_time_units, recent_popularity
from penchant.models.base.model import Model
from penchant.models.base.time_settings import Choices, only_off, usual_half_lives

HAS_NO_OTHER_SCORE = (
    "trending ranks by the trend alone, so there is no other score to mix it with. "
    "Set model.half_life to change how recent it is, or give this setting to a model such as ials"
)


class Trending(Model, name="trending"):
    """score(u, i) = Σ 0.5^(age / half_life) over the item's events. With no dates it is `popular`."""

    class Settings(Model.Settings):
        trend: Annotated[Any, only_off(HAS_NO_OTHER_SCORE)] = None
        trend_weight: Annotated[Any, only_off(HAS_NO_OTHER_SCORE)] = None
        trend_half_life: Annotated[Any, only_off("trending has one half-life. Set model.half_life instead")] = None

        def recent_half_life(self, data: Interactions) -> float:
            """Strangers get the same list as everyone."""
            return in_time_units(self.half_life, data) if self.half_life else super().recent_half_life(data)

    max_epochs = 0
    handles_time = True

    @cached_property
    def counted_rows(self) -> Interactions:
        return self.data

    @property
    def can_score_at_a_time(self) -> bool:
        return self.settings.half_life is not False

    def counts(self, time: float | None) -> Tensor:
        data = self.counted_rows
        if data.times is None or not data.calendar or self.settings.half_life is False:
            return data.popularity
        half_life = self.settings.recent_half_life(data)
        return recent_popularity(data, half_life, time) * fade_after_the_end(data, half_life, time)

    @cached_property
    def latest_counts(self) -> Tensor:
        return self.counts(None)

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.latest_counts[items]

    def fold_in(self, new_users: Self) -> None:
        """Every user gets the same scores."""
        new_users.counted_rows = self.counted_rows

    def vectors(self, time: float | None = None) -> Vectors:
        return Vectors(torch.ones(self.data.user_count, 1, device=self.data.values.device), self.counts(time)[:, None])

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        return {"recent events": float(self.counts(time)[item])}

    def validation_choices(self) -> Choices:
        if self.data.times is not None and self.data.calendar:
            yield "half_life", usual_half_lives(self.data, [1 / 60, 1 / 400, 1 / 150, 1 / 20, 1 / 5])
