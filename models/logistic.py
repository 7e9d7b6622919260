"""Logistic matrix factorisation, for labels of 0 and 1."""

from collections.abc import Iterator
from typing import Any

from penchant.conf.validation import Automatic
from penchant.datamodules.data.dataset import Needs
from penchant.kernels.features import Loss
from penchant.models.cf import CollaborativeFiltering


class Logistic(CollaborativeFiltering, name="logistic"):
    """The chance of a 1 is σ(w_u·x_i + b_u), and each label costs its cross-entropy. X is learnt or given."""

    class Settings(CollaborativeFiltering.Settings):
        given_features: Automatic[bool]

    settings: Settings
    feedback = "labels"

    @property
    def has_given_features(self) -> bool:
        return self.settings.given_features

    def needs(self) -> Needs:
        return Needs(self.feedback, item_features=self.settings.given_features is not False)

    @property
    def data_loss(self) -> Loss:
        return Loss.LOG

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield "given_features", self.data.metadata.features is not None
        yield from super().automatic_settings()
