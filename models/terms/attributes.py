"""What `data.items` and `data.users` say of an item or a user."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, Literal

from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.features.matrix import FeatureMatrix
from penchant.models.terms.base import Feature, Query, Term

MAX_FEATURES = 32  # for each user or item, since every rating takes a step on all of them


class Attributes(Term):
    """Each of a side's features adds a bias to z, and a factor to that side of the product."""

    side: ClassVar[Literal["user", "item"]]

    @classmethod
    def missing(cls, data: Interactions) -> str | None:
        return None if data.features(cls.side) else f"a table of features (data.{cls.side}s)"

    @cached_property
    def matrix(self) -> FeatureMatrix:
        features = self.data.features(self.side)
        assert features is not None
        return features.strongest(MAX_FEATURES)

    @property
    def cost(self) -> float:
        return max(len(self.matrix.values) / len(self.matrix.described), 1)

    def features(self, query: Query) -> Iterator[Feature]:
        theirs, damping = self.matrix.take(query.users if self.side == "user" else query.items), self.settings.damping
        examples, keys = theirs.rows.rows, theirs.rows.indices.long()
        yield Feature("bias", "bias", self.side, examples, keys, damping.feature_bias * theirs.values)
        yield Feature("factor", self.side, self.side, examples, keys, damping.feature_factor * theirs.values)


class ItemAttributes(Attributes, name="item_features"):
    side = "item"


class UserAttributes(Attributes, name="user_features"):
    side = "user"
