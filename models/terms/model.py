"""A rating model with terms, however its weights are learnt."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import pad

from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError, suggest
from penchant.models.base.model import Vectors
from penchant.models.base.rating import RatingModel
from penchant.models.terms import Query, Term
from penchant.models.terms.base import user_of
from penchant.models.terms.feature_space import TABLE_KEYS, FeatureSpace

Bins = Annotated[int, Field(ge=1, le=100_000)]


def usable_terms(data: Interactions) -> list[str]:
    return [name for name, kind in Term.registry.items() if not kind.missing(data)]


class TermModel(RatingModel):
    """z = μ + a_u + b_i + (p_u + user terms)·(q_i + item terms) + scalar terms"""

    class Settings(RatingModel.Settings):
        terms: list[str] | None
        neighbors: Annotated[int, Field(ge=1, le=1000)]
        similarity: Literal["pearson", "cosine"]
        shrinkage: NonNegativeFloat
        neighbor_half_life: PositiveFloat | None
        local_window: Annotated[float, Field(ge=1)]
        date_bins: Bins
        date_knots: Annotated[int, Field(ge=0, le=1000)]
        day_bins: Bins
        session_gap: PositiveFloat

    def __init__(self, data: Interactions, settings: Any) -> None:
        super().__init__(data, settings)
        for name in self.settings.terms:
            if name not in Term.registry:
                raise InputError(f"model.terms: there is no term named {name}. {suggest(name, Term.registry)}")
            if missing := Term.registry[name].missing(data):
                raise InputError(f"The {name} term needs {missing}. Supply that, or leave the term out of model.terms.")
        terms = {name: Term.registry[name](data, self.settings) for name in self.settings.terms}
        self.space = FeatureSpace(terms, data, self.user_factors.shape[1])

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return Needs(cls.feedback, taxonomy=settings.terms is None or "taxonomy" in settings.terms)

    @classmethod
    def training_bytes(cls, data: Interactions, settings: Any) -> int:
        terms = settings.terms if settings.terms is not None else usable_terms(data)
        return 4 * len(data) * (1 + bool(terms))

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield from super().automatic_settings()
        yield "terms", usable_terms(self.data)

    def sides(
        self, users: Tensor, items: Tensor, times: Tensor | None, terms: int | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        biases, p, q = super().sides(users, items, times)
        scalars, user_side, item_side = self.space.evaluate(
            self.space.encode(Query.at(users, items, times), terms=terms), p, q
        )
        return biases + scalars, user_side, item_side

    def user_vectors(self, time: float | None = None) -> tuple[Tensor, Tensor]:
        scalars, users = self.space.side("user", self.user_factors, time)
        return pad(users, (0, 1), value=1), self.scale.offset + self.user_biases + scalars

    def vectors(self, time: float | None = None) -> Vectors:
        (users, offsets), (scalars, items) = self.user_vectors(time), self.space.side("item", self.item_factors, time)
        return Vectors(
            users, torch.column_stack([items, self.item_biases + scalars]), offsets, not self.space.has_pair_features
        )

    def embeddings(self, side: Any) -> Tensor | None:
        factors = super().embeddings(side)
        return None if factors is None else self.space.side(side, factors, None)[1]

    def parts(self, user: int, item: int, time: float | None) -> dict[str, Tensor]:
        """Each term gets the change in z when it joins those before it."""
        users, items = (torch.tensor([number], dtype=torch.int32, device=self.device) for number in (user, item))
        times = None if time is None else torch.tensor([time], dtype=torch.float64, device=self.device)
        stages = (self.sides(users, items, times, count) for count in range(len(self.space.terms) + 1))
        gains = torch.cat([rest + (user_side * item_side).sum(1) for rest, user_side, item_side in stages]).diff()
        return super().parts(user, item, time) | dict(zip(self.space.terms, gains, strict=True))

    def weights_for(self, kept: Tensor | None, users: int) -> dict[str, Tensor]:
        return super().weights_for(kept, users) | {
            f"space.{name}": each for name, each in self.space.keyed_for(kept).items()
        }

    def owners(self, name: str) -> Tensor:
        keys = TABLE_KEYS.get(name.removeprefix("space."))
        return super().owners(name) if keys is None else user_of(getattr(self.space, keys))

    def warm_start(self, old: Self) -> None:
        super().initialize()
        self.space.initialize(self.initial_norm if self.settings.factors else 0, old.space)
        self.take_rows({name: each for name, each in old.state_dict().items() if not name.startswith("space.")})

    def pair_terms(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        return self.space.scalar_sum(self.space.encode(Query.at(users, items, times), about="pair").scalar, len(users))
