"""The part that all rating and label models share: biases, factors, terms, and the scale of the ratings."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import torch
from lightning import Callback
from pydantic import AfterValidator, Field
from torch import Tensor, nn
from torch.nn.functional import pad

from penchant.datamodules.data.settings import Feedback
from penchant.errors import InputError
from penchant.models.base.abilities import Parts, Side, Vectors
from penchant.models.base.factors import FactorModel
from penchant.models.base.gradient_descent import MAX_STEPS, GradientDescent, StopAtConvergence
from penchant.models.base.model import copy_rows
from penchant.models.base.optimizers import optimizer_name
from penchant.models.base.recency import asks_for_time
from penchant.models.terms import Query, Term
from penchant.models.terms.base import Reach, user_of
from penchant.models.terms.feature_space import TABLE_KEYS, FeatureSpace


class Scale(nn.Module):
    """Models learn on one scale, so that settings hold for any range of ratings.

    With a sigmoid, r̂ = low + (high − low)·σ(z). Without, r̂ = mean + deviation·z, clipped to the range.
    """

    low: Tensor
    high: Tensor
    origin: Tensor
    unit: Tensor
    offset: Tensor  # the z of the mean rating

    def __init__(self) -> None:
        super().__init__()
        self.sigmoid = False
        for name in ("low", "high", "origin", "unit", "offset"):
            self.register_buffer(name, torch.tensor(0.0))

    def fit(self, ratings: Tensor, limits: tuple[float, float] | None = None, centred: bool = True) -> None:
        self.low, self.high = ratings.aminmax() if limits is None else map(ratings.new_tensor, limits)
        mean, deviation = ratings.mean(), ratings.std(correction=0)
        origin, unit = (self.low, self.high - self.low) if self.sigmoid else (mean * centred, deviation)
        self.origin, self.unit = origin.clone(), unit.where(unit > 0, 1)
        self.offset = self.targets(mean).logit(1e-3) if self.sigmoid and centred else torch.zeros_like(mean)

    def as_given(self) -> None:
        """Without a sigmoid, r̂ = μ + z in the ratings' own unit, and is not clipped."""
        if not self.sigmoid:
            self.unit = torch.ones_like(self.unit)
            self.low.fill_(torch.finfo().min)
            self.high.fill_(torch.finfo().max)

    def targets(self, ratings: Tensor) -> Tensor:
        return (ratings - self.origin) / self.unit

    def ratings(self, z: Tensor) -> Tensor:
        return (self.origin + self.unit * (z.sigmoid() if self.sigmoid else z)).clamp(self.low, self.high)


class RatingModel(FactorModel):
    """z = μ + a_u + b_i + (p_u + user terms)·(q_i + item terms) + scalar terms, which `scale` turns into a rating."""

    class Settings(FactorModel.Settings):
        factors: Annotated[int, Field(ge=0, le=2048)]
        optimizer: Annotated[str, AfterValidator(lambda name: optimizer_name(name, "descent"))] = "adam"
        standardize: bool = True

    settings: Settings
    feedback: Feedback = "ratings"
    user_tables = "user_factors", "user_biases"
    max_epochs = 500

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if self.full_batch:
            if self.settings.learning_rate is not None:
                raise InputError("model.optimizer=descent finds its own step. Leave model.learning_rate out.")
            self.stops_early, self.default_epochs, self.max_epochs = False, MAX_STEPS, MAX_STEPS

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        if not self.full_batch:
            yield from super().automatic_settings()

    @property
    def has_given_features(self) -> bool:
        """Whether the item factors are the features of `data.items`, and so are not learnt."""
        return False

    def terms(self) -> dict[str, Term]:
        """The terms of z besides the biases and the factors, by name."""
        return {}

    def described(self, side: Side) -> Tensor | None:
        features = self.data.features(side)
        return features.described if features and f"{side}_features" in self.space.terms else None

    def fit_scale(self, limits: tuple[float, float] | None = None, centred: bool = True) -> None:
        """Fit `scale` to the ratings. `limits` replaces their range under a sigmoid. Unless `centred`, z has no μ."""
        self.scale.fit(self.data.typical_values, limits, centred)
        if not self.settings.standardize:
            self.scale.as_given()

    @property
    def full_batch(self) -> bool:
        return self.settings.optimizer == "descent"

    def configure_optimizers(self) -> Any:
        return GradientDescent(self.parameters()) if self.full_batch else super().configure_optimizers()

    def configure_callbacks(self) -> list[Callback]:
        return super().configure_callbacks() + [StopAtConvergence()] * self.full_batch

    def loader_options(self) -> dict[str, Any]:
        return {"batch_size": None} if self.full_batch else super().loader_options()

    def build(self) -> None:
        features = self.data.metadata.features
        if self.has_given_features:
            if features is None:
                raise InputError(
                    f"{self.name} needs item features. Set data.items to a table with numeric or category columns, "
                    "and data.item_columns.features if their names do not make it plain."
                )
            self.settings = self.settings.model_copy(update={"factors": features.shape[1]})
        super().build()
        if self.has_given_features and features is not None:
            self.item_factors.requires_grad_(False).copy_(features)
        self.user_biases = nn.Parameter(torch.zeros(self.data.user_count))
        self.item_biases = nn.Parameter(torch.zeros(self.data.item_count))
        self.scale = Scale()
        self.space = FeatureSpace(self.terms(), self.data, self.user_factors.shape[1])

    def sides(
        self, users: Tensor, items: Tensor, times: Tensor | None, terms: int | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """(rest, p, q) for each pair, such that z = rest + p·q. With `terms`, only that many of the terms count."""
        biases = self.scale.offset + self.user_biases.index_select(0, users) + self.item_biases.index_select(0, items)
        p, q = self.user_factors.index_select(0, users), self.item_factors.index_select(0, items)
        if not self.space.listed:
            return biases, p, q
        scalars, p, q = self.space.evaluate(self.space.encode(Query.at(users, items, times), terms=terms), p, q)
        return biases + scalars, p, q

    def logits(self, users: Tensor, items: Tensor, times: Tensor | None = None) -> Tensor:
        rest, user_side, item_side = self.sides(users, items, times)
        return rest + (user_side * item_side).sum(-1)

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.scale.ratings(self.logits(users, items))

    def score_at(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        return self.scale.ratings(self.logits(users, items, times))

    @property
    def can_score_at_a_time(self) -> bool:
        has_own_maths = getattr(type(self), "vectors", None) is None  # a subclass's score may use the time
        return has_own_maths or asks_for_time(self) or any(term.needs_times for term in self.space.listed)

    def user_vectors(self, time: float | None = None) -> tuple[Tensor, Tensor]:
        scalars, users = self.space.side("user", self.user_factors, time)
        return pad(users, (0, 1), value=1), self.scale.offset + self.user_biases + scalars

    def vectors(self, time: float | None = None) -> Vectors:
        (users, offsets), (scalars, items) = self.user_vectors(time), self.space.side("item", self.item_factors, time)
        pair_terms = self.space.pair_terms if self.space.has_pair_features else None
        items = torch.column_stack([items, self.item_biases + scalars])
        return Vectors(users, items, offsets, self.scale.ratings, pair_terms)

    def pair_reach(self) -> Reach | None:
        return self.space.reach()

    def embeddings(self, side: Side) -> Tensor | None:
        factors = super().embeddings(side)
        return None if factors is None else self.space.side(side, factors, None)[1]

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        """Parts of z under a sigmoid, and otherwise of the rating itself."""
        products, scale = self.user_factors[user] * self.item_factors[item], self.scale
        parts = {"user bias": self.user_biases[user], "item bias": self.item_biases[item]}
        if self.has_given_features:
            parts |= {name: each for name, each in zip(self.data.metadata.feature_names, products, strict=True) if each}
        elif self.settings.factors:
            parts["factors"] = products.sum()
        parts |= dict(zip(self.space.terms, self._gains_of_terms(user, item, time), strict=True))
        mean, unit = (scale.offset, 1.0) if scale.sigmoid else (scale.origin, float(scale.unit))
        return {"overall mean": float(mean), **{name: unit * float(part) for name, part in parts.items()}}

    def _gains_of_terms(self, user: int, item: int, time: float | None) -> Tensor:
        """The change in z when each term joins those before it."""
        users, items = (torch.tensor([number], dtype=torch.int32, device=self.device) for number in (user, item))
        times = None if time is None else torch.tensor([time], dtype=torch.float64, device=self.device)
        stages = (self.sides(users, items, times, count) for count in range(len(self.space.terms) + 1))
        return torch.cat([rest + (user_side * item_side).sum(1) for rest, user_side, item_side in stages]).diff()

    def weights_for(self, kept: Tensor | None, users: int) -> dict[str, Tensor]:
        keyed = {f"space.{name}": each for name, each in self.space.keyed_for(kept).items()}
        return super().weights_for(kept, users) | keyed

    def owners(self, name: str) -> Tensor:
        keys = TABLE_KEYS.get(name.removeprefix("space."))
        return super().owners(name) if keys is None else user_of(getattr(self.space, keys))

    def warm_start(self, old: Self) -> None:
        FactorModel.initialize(self)  # the scale stays the old one, and the terms start from theirs
        self.space.initialize(self.initial_norm if self.settings.factors else 0, old.space)
        copy_rows({name: each for name, each in old.state_dict().items() if not name.startswith("space.")}, self)
