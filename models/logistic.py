"""Logistic matrix factorisation, for labels of 0 and 1."""

from collections.abc import Iterator
from typing import Any, ClassVar

from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import Feedback
from penchant.kernels.features import Loss
from penchant.models.cf import CollaborativeFiltering


class Logistic(CollaborativeFiltering, name="logistic"):
    """The chance of a 1 is σ(w_u·x_i + b_u), and each label costs its cross-entropy. X is learnt or given."""

    class Settings(CollaborativeFiltering.Settings):
        given_features: bool | None

    feedback: ClassVar[Feedback] = "labels"

    @staticmethod
    def has_given_features(data: Interactions, settings: Any) -> bool:
        return data.metadata.features is not None if settings.given_features is None else settings.given_features

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return Needs(cls.feedback, item_features=settings.given_features is not False)

    @property
    def data_loss(self) -> Loss:
        return Loss.LOG

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield "given_features", self.data.metadata.features is not None
        yield from super().automatic_settings()
