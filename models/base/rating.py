"""The part that all rating and label models share: biases, factors, and the scale of the ratings."""

from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import pad

from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import Feedback
from penchant.errors import InputError
from penchant.models.base.factors import FactorModel
from penchant.models.base.model import Vectors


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
        self.offset = self.targets(mean).logit(1e-3) if self.sigmoid else torch.zeros_like(mean)

    def targets(self, ratings: Tensor) -> Tensor:
        return (ratings - self.origin) / self.unit

    def ratings(self, z: Tensor) -> Tensor:
        return (self.origin + self.unit * (z.sigmoid() if self.sigmoid else z)).clamp(self.low, self.high)


class RatingModel(FactorModel):
    """z = offset + a_u + b_i + p_u·q_i, which `scale` turns into a rating."""

    class Settings(FactorModel.Settings):
        factors: Annotated[int, Field(ge=0, le=2048)]

    feedback: ClassVar[Feedback] = "ratings"
    user_tables = "user_factors", "user_biases"
    max_epochs = 500

    def __init__(self, data: Interactions, settings: Any) -> None:
        features = data.metadata.features
        if self.has_given_features(data, settings):
            if features is None:
                raise InputError(
                    f"{self.name} needs item features. Set data.items to a table with numeric or category columns, "
                    "and data.item_columns.features if their names do not make it plain."
                )
            settings = settings.model_copy(update={"factors": features.shape[1]})
        super().__init__(data, settings)
        if features is not None and self.has_given_features(data, settings):
            self.item_factors.requires_grad_(False).copy_(features)
        self.user_biases = nn.Parameter(torch.zeros(data.user_count))
        self.item_biases = nn.Parameter(torch.zeros(data.item_count))
        self.scale = Scale()

    @staticmethod
    def has_given_features(data: Interactions, settings: Any) -> bool:
        """Whether the item factors are the features of `data.items`, and so are not learnt."""
        return False

    def sides(self, users: Tensor, items: Tensor, times: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """For each pair, z = the first + the second · the third."""
        biases = self.scale.offset + self.user_biases.index_select(0, users) + self.item_biases.index_select(0, items)
        return biases, self.user_factors.index_select(0, users), self.item_factors.index_select(0, items)

    def logits(self, users: Tensor, items: Tensor, times: Tensor | None = None) -> Tensor:
        rest, user_side, item_side = self.sides(users, items, times)
        return rest + (user_side * item_side).sum(-1)

    def link(self, products: Tensor) -> Tensor:
        return self.scale.ratings(products)

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.score_at(users, items, None)

    def score_at(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        return self.link(self.logits(users, items, times))

    def user_vectors(self, time: float | None = None) -> tuple[Tensor, Tensor]:
        return pad(self.user_factors, (0, 1), value=1), self.scale.offset + self.user_biases

    def vectors(self, time: float | None = None) -> Vectors:
        users, offsets = self.user_vectors(time)
        return Vectors(users, torch.column_stack([self.item_factors, self.item_biases]), offsets)

    def parts(self, user: int, item: int, time: float | None) -> dict[str, Tensor]:
        """What makes up z, besides the offset."""
        products = self.user_factors[user] * self.item_factors[item]
        parts = {"user bias": self.user_biases[user], "item bias": self.item_biases[item]}
        if self.has_given_features(self.data, self.settings):
            return parts | {
                name: each for name, each in zip(self.data.metadata.feature_names, products, strict=True) if each
            }
        return parts | ({"factors": products.sum()} if self.settings.factors else {})

    def explain(self, user: int, item: int, time: float | None) -> dict[str | int, float]:
        """Parts of z under a sigmoid, and otherwise of the rating itself."""
        scale = self.scale
        mean, unit = (scale.offset, 1.0) if scale.sigmoid else (scale.origin, float(scale.unit))
        return {
            "overall mean": float(mean),
            **{name: unit * float(part) for name, part in self.parts(user, item, time).items()},
        }
