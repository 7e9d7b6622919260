"""The settings of the terms. Defaults and meanings are in conf/model/terms/default.yaml."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from penchant.conf.validation import Automatic
from penchant.datamodules.data.settings import Settings

type Bins = Annotated[int, Field(ge=1, le=100_000)]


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

    @property
    def may_use_taxonomy(self) -> bool:
        return self.terms is None or "taxonomy" in self.terms
