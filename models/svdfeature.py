"""The SVDFeature family (Zheng, Chen, Liu, Yang, Yu 2012): `bias`, `mf`, `neighbors`, `svdpp` and `svdfeature`."""

from collections.abc import Iterator
from copy import copy
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from penchant.conf.validation import Automatic
from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.ratings import Ratings
from penchant.datamodules.triples import TriplesDataModule
from penchant.errors import InputError
from penchant.kernels.features import Features, Loss
from penchant.models.base import term_ranking
from penchant.models.base.abilities import Side, Vectors
from penchant.models.base.descent import FeatureDescent
from penchant.models.base.factors import FactorModel
from penchant.models.base.feature_prior import SIDES, add_priors
from penchant.models.terms import Query, Term
from penchant.models.terms.base import make_terms, usable_terms
from penchant.models.terms.settings import TermSettings

ENCODED_AT_ONCE = 2**19  # ratings in a batch that builds its own features, which take some 400 bytes for each


class SVDFeature(FeatureDescent, name="svdfeature"):
    """r̂ = low + (high − low)·σ(z), or z itself with `link=identity`, where

        z = μ + a_u + b_i + (p_u + user terms)·(q_i + item terms) + scalar terms

    The terms are in `penchant.models.terms`. Each rating costs half its squared error, and λ/2 ‖row‖² for
    each row that it touches, with one λ for factors, one for biases and one for the terms' y and w.

    With `loss=bpr` or `softmax`, z ranks plays or clicks instead: see `penchant.models.base.term_ranking`.
    """

    class Settings(TermSettings, FeatureDescent.Settings):
        link: Literal["sigmoid", "identity"]
        term_regularization: Automatic[NonNegativeFloat]
        loss: Literal["squared", "bpr", "softmax"] = "squared"
        negatives: Automatic[Annotated[int, Field(ge=1, le=1024)]] = None  # type: ignore[assignment]

        @property
        def ranks(self) -> bool:
            return self.loss != "squared"

    settings: Settings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if self.settings.ranks:
            if self.full_batch or self.settings.term_regularization is not None:
                raise InputError("model.optimizer=descent and model.term_regularization need model.loss=squared.")
            self.feedback, self.datamodule, self.patience = "implicit", TriplesDataModule, 5
            if self.fused:  # the kernel takes one rating at a time
                self.settings = self.settings.model_copy(update={"optimizer": "adam"})
        elif self.settings.negatives is not None:
            raise InputError("model.negatives needs model.loss=bpr or softmax.")

    def build(self) -> None:
        if self.data.contexts is not None and "context" not in self.settings.terms:
            self.settings = self.settings.model_copy(update={"terms": [*self.settings.terms, "context"]})
        super().build()
        described = [side for side in SIDES if self.described(side) is not None]
        self.priors = add_priors(self, described, self.user_factors.shape[1] + 1)
        if self.settings.ranks:
            self.loss_limit, self.scale.sigmoid = torch.inf, False
            self.handles_time = any(term.needs_times for term in self.space.listed)
            self.scale.as_given()

    def terms(self) -> dict[str, Term]:
        return make_terms(self.data, self.settings)

    @property
    def data_loss(self) -> Loss:
        return Loss.SQUARED_SIGMOID if self.settings.link == "sigmoid" else Loss.SQUARED

    def initialize(self) -> None:
        if self.settings.ranks:
            FactorModel.initialize(self)
        else:
            super().initialize()
        self.space.initialize(self.initial_norm if self.settings.factors else 0)

    def loss(self, batch: Any) -> Tensor:
        if self.settings.ranks:
            return term_ranking.loss(self, batch)
        return FeatureDescent.loss(self.in_context(batch.contexts), batch)

    def in_context(self, contexts: Tensor | None) -> Self:
        if contexts is None:
            return self
        other, space = copy(self), copy(self.space)
        space.context = contexts
        other._modules = {**self._modules, "space": space}  # a shallow copy shares this dict
        return other

    def for_other_users(self, data: Interactions) -> Self:
        other = super().for_other_users(data)
        other.space.context = self.space.context
        return other

    def vectors(self, time: float | None = None) -> Vectors:
        vectors = super().vectors(time)
        return vectors._replace(link=None) if self.settings.ranks else vectors

    def fold_in(self, new_users: Self) -> None:
        if self.settings.ranks:
            term_ranking.fold_in(new_users)
        else:
            super().fold_in(new_users.in_context(new_users.data.contexts))

    def warm_start(self, old: Self) -> None:
        super().warm_start(old)
        self.place_cold()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_end(outputs, batch, batch_idx)
        if batch_idx + 1 == self.trainer.num_training_batches:
            for side, prior in self.priors.items():
                prior.regress(torch.column_stack(self._own_weights(side)), *prior.by_counts())
            self.place_cold()

    def _own_weights(self, side: Side) -> tuple[Tensor, Tensor]:
        return getattr(self, f"{side}_factors").data, getattr(self, f"{side}_biases").data

    def place_cold(self) -> None:
        """Give users and items with no rows the weights that a regression on their features predicts.

        The terms alone are not enough, since each id's own weights absorb much of what its features could tell.
        """
        for side, prior in self.priors.items():
            (factors, biases), predicted = self._own_weights(side), prior.means[prior.is_cold]
            factors[prior.is_cold], biases[prior.is_cold] = predicted[:, :-1], predicted[:, -1]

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
        features = self.space.encode_many(Query.at(batch.users, batch.items, batch.times, batch.contexts))
        places = torch.arange(len(batch), dtype=torch.int32, device=self.device)
        return features, places, self.scale.targets(batch.values)

    def feature_weights(self) -> tuple[tuple[Tensor, Tensor, Tensor], float]:
        return (self.space.scalars, self.space.factors, self.space.set_factors), self.settings.term_regularization

    # Automatic settings and cost estimates.

    @property
    def example_cost(self) -> float:
        return super().example_cost / 2  # terms slow validation as much as training

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        if self.settings.ranks:
            yield "terms", [name for name in usable_terms(self.data) if name not in term_ranking.NO_USE]
            yield from term_ranking.AUTOMATIC[self.settings.loss].items()
            yield "averaging", False
            return
        has_long_steps = self.fused and self.settings.factors > 0 and self.data_loss == Loss.SQUARED_SIGMOID
        yield "averaging", has_long_steps
        if has_long_steps and self.settings.averaging:  # which cancels their noise, so half the epochs will do
            yield from {"learning_rate": 0.5, "regularization": 0.0022}.items()
        yield from super().automatic_settings()
        yield "term_regularization", self.settings.regularization / 3
        yield "terms", usable_terms(self.data)

    def needs(self) -> Needs:
        tables = map(self.settings.may_use, ("taxonomy", "item_features", "user_features"))
        return Needs(self.feedback, False, *tables)._replace(context=True)

    def loader_options(self) -> dict[str, Any]:
        if self.settings.ranks:
            trained = None if self.described("item") is None else self.data.item_counts > 0
            return super().loader_options() | {"candidates": self.settings.negatives, "items": trained}
        options = super().loader_options() | {"runs": self.space.runs() if self.fused else None}
        return options if self.space.keeps_features else options | {"slice_size": ENCODED_AT_ONCE}

    def training_bytes(self, data: Interactions) -> int:
        return 4 * len(data) * (1 if self.settings.terms == [] else 2)
