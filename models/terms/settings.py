"""The settings of the terms. Defaults and meanings are in conf/model/terms/default.yaml."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from penchant.conf.validation import Automatic
from penchant.datamodules.data.settings import Settings

type Bins = Annotated[int, Field(ge=1, le=100_000)]


class Damping(Settings):
    """What each feature is multiplied by. Below 1 its weights learn more slowly and shrink more, and 0 drops it."""

    neighbors: NonNegativeFloat
    local_implicit: NonNegativeFloat
    date_user_bias: NonNegativeFloat
    date_item_bias: NonNegativeFloat
    date_factor: NonNegativeFloat
    day_bias: NonNegativeFloat
    time_of_day_bias: NonNegativeFloat
    time_of_day_factor: NonNegativeFloat
    session: NonNegativeFloat
    ancestor_bias: NonNegativeFloat
    ancestor_rating: NonNegativeFloat
    level_bias: NonNegativeFloat
    context_bias: NonNegativeFloat
    feature_bias: NonNegativeFloat
    feature_factor: NonNegativeFloat


class TermSettings(Settings):
    terms: Automatic[list[str]]
    neighbors: Annotated[int, Field(ge=1, le=1000)]
    similarity: Literal["pearson", "cosine"]
    shrinkage: NonNegativeFloat
    neighbor_half_life: PositiveFloat | None
    local_window: Annotated[float, Field(ge=1)]
    date_bins: Bins
    date_knots: Annotated[int, Field(ge=0, le=1000)]
    day_bins: Bins
    session_gap: PositiveFloat
    session_weights: Annotated[int, Field(ge=1, le=20)]
    mean_prior: NonNegativeFloat
    rating_unit: Literal["deviation", "range"]
    normalize_ancestors: bool
    damping: Damping

    @property
    def ranks(self) -> bool:
        """Whether the rows are plays or clicks, and not ratings."""
        return False

    def may_use(self, term: str) -> bool:
        return self.terms is None or term in self.terms
