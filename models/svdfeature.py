"""The SVDFeature family (Zheng, Chen, Liu, Yang, Yu 2012): `bias`, `mf`, `neighbors`, `svdpp` and `svdfeature`."""

from collections.abc import Iterator
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from penchant.conf.validation import Automatic
from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.ratings import Ratings
from penchant.kernels.features import Features, Loss
from penchant.models.base.descent import FeatureDescent
from penchant.models.terms import Query, Term
from penchant.models.terms.base import make_terms, usable_terms
from penchant.models.terms.settings import TermSettings


class SVDFeature(FeatureDescent, name="svdfeature"):
    """r̂ = low + (high − low)·σ(z), or z itself with `link=identity`, where

        z = μ + a_u + b_i + (p_u + user terms)·(q_i + item terms) + scalar terms

    The terms are in `penchant.models.terms`. Each rating costs half its squared error, and λ/2 ‖row‖² for
    each row that it touches, with one λ for factors, one for biases and one for the terms' y and w.
    """

    class Settings(TermSettings, FeatureDescent.Settings):
        link: Literal["sigmoid", "identity"]
        term_regularization: Automatic[NonNegativeFloat]

    settings: Settings

    def terms(self) -> dict[str, Term]:
        return make_terms(self.data, self.settings)

    @property
    def data_loss(self) -> Loss:
        return Loss.SQUARED_SIGMOID if self.settings.link == "sigmoid" else Loss.SQUARED

    def initialize(self) -> None:
        super().initialize()
        self.space.initialize(self.initial_norm if self.settings.factors else 0)

    def penalty(self, batch: Ratings) -> Tensor:
        settings = self.settings
        factors, biases, weights = self.space.squares(
            self.space.encode(Query.at(batch.users, batch.items, batch.times))
        )
        strengths = (
            settings.regularization * factors
            + settings.bias_regularization * biases
            + settings.term_regularization * weights
        )
        return super().penalty(batch) + strengths / 2

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.features = self.space.training_features() if self.space.keeps_features and self.fused else None

    def on_fit_end(self) -> None:
        super().on_fit_end()
        del self.features

    def examples_of(self, batch: Ratings) -> tuple[Features, Tensor, Tensor]:
        if self.features is not None:
            return self.features, batch.entries, self.targets
        features = self.space.encode_many(Query.at(batch.users, batch.items, batch.times))
        return features, torch.arange(len(batch), dtype=torch.int32, device=self.device), self.targets[batch.entries]

    def feature_weights(self) -> tuple[tuple[Tensor, Tensor, Tensor], float]:
        return (self.space.scalars, self.space.factors, self.space.set_factors), self.settings.term_regularization

    # Defaults and costs, which are no part of the maths.

    @property
    def example_cost(self) -> float:
        return super().example_cost * (1 + len(self.settings.terms)) / 2

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield from super().automatic_settings()
        yield "term_regularization", self.settings.regularization / 3
        yield "terms", usable_terms(self.data)

    def needs(self) -> Needs:
        return Needs(self.feedback, taxonomy=self.settings.may_use_taxonomy)

    def loader_options(self) -> dict[str, Any]:
        return super().loader_options() | {"runs": self.space.runs() if self.fused else None}

    def training_bytes(self, data: Interactions) -> int:
        return 4 * len(data) * (1 if self.settings.terms == [] else 2)
