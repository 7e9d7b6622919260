"""Bayesian personalised ranking (Rendle, Freudenthaler, Gantner, Schmidt-Thieme 2009)."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from penchant import kernels
from penchant.conf.validation import Automatic
from penchant.datamodules.triples import Sampler, Triples, useful_candidates
from penchant.models.base.features import FeatureFactorModel
from penchant.models.base.newton import newton_rows

FOLD_IN_NEGATIVES = 4
STEADY_USERS = 5000  # with this many, validation is steady enough to show soon that training has levelled off


class BPR(FeatureFactorModel, name="bpr"):
    """For each triple "u prefers i to j", minimise

        −ln σ(p_u·q_i − p_u·q_j) + ½ (λ_user ‖p_u‖² + λ_positive ‖q_i‖² + λ_negative ‖q_j‖²)

    With several candidates for j, the one that the model scores highest is used. With features x, λ shrinks factors
    towards `feature_strength` · xW, and not towards 0.
    """

    class Settings(FeatureFactorModel.Settings):
        regularization: Automatic[NonNegativeFloat]
        positive_regularization: Automatic[NonNegativeFloat]
        negative_regularization: Automatic[NonNegativeFloat]
        sampler: Sampler
        candidates: Automatic[Annotated[int, Field(ge=1, le=1024)]]
        feature_strength: Annotated[float, Field(ge=0, le=1)] = 0.8

    settings: Settings
    distributes = "merging"
    default_epochs = 100
    initial_norm = 0.3
    loss_limit = 5.0  # guessing costs ln 2

    @property
    def regularization(self) -> tuple[float, float, float]:
        settings = self.settings
        return settings.regularization, settings.positive_regularization, settings.negative_regularization

    def loss(self, batch: Triples) -> Tensor:
        users, positives, negatives = batch.users, batch.positives, batch.hardest_negatives(self.score)
        margins = self.score(users, positives) - self.score(users, negatives)
        rows = self.user_factors[users], self.item_factors[positives], self.item_factors[negatives]
        penalty = sum(strength * row.square().sum() for strength, row in zip(self.regularization, rows, strict=True))
        reward = sum((factors * pull).sum() for factors, pull in self.feature_pulls(batch))
        return -logsigmoid(margins).sum() + penalty / 2 - reward

    def feature_pulls(self, batch: Triples) -> Iterator[tuple[Tensor, Tensor]]:
        """Each table with features, and λ·xW for each row, times how often the batch is expected to touch that row."""
        share = self.settings.feature_strength * len(batch) / len(self.data.positives.indices)
        for_user, for_positive, for_negative = self.regularization
        for side, prior in self.priors.items():
            counts = self.data.positives.counts if side == "user" else self.data.popularity
            shrinkage = for_user * counts if side == "user" else for_positive * counts + for_negative * counts.mean()
            yield self.factors_of(side), self.data.once(share * shrinkage * prior.is_trained)[:, None] * prior.means

    def fused_step(self, batch: Triples) -> float | Tensor:
        for factors, pull in self.feature_pulls(batch):
            factors.add_(pull, alpha=self.learning_rate)
        return kernels.pairwise_sgd(
            self.user_factors,
            self.item_factors,
            batch.users,
            batch.positives,
            batch.negatives,
            self.learning_rate,
            self.regularization,
            batch.seed,
        )

    def fold_in(self, new_users: Self) -> None:
        """The same loss over a few uniform negatives for each positive, with the item factors fixed."""
        data = new_users.data
        users = (data.seen.counts < data.item_count).nonzero().squeeze(1).int()
        _, positives, negatives = kernels.sample_triples(
            data.positives, data.seen, users, None, data.item_count, FOLD_IN_NEGATIVES, 0
        )
        gaps = (self.item_factors[positives][:, None] - self.item_factors[negatives]).flatten(0, 1)
        indptr = data.positives.offsets(users) * FOLD_IN_NEGATIVES
        ridge = (indptr.diff() + FOLD_IN_NEGATIVES) * max(self.settings.regularization, 1e-3)

        def derivatives(margins: Tensor) -> tuple[Tensor, Tensor]:
            return (-margins).sigmoid(), margins.sigmoid() * (-margins).sigmoid()

        new_users.user_factors[users] = newton_rows(indptr, gaps, derivatives, gaps.new_zeros(gaps.shape[1]), ridge)

    # Automatic settings and cost estimates.

    def build(self) -> None:
        super().build()
        if self.settings.averaging and self.data.user_count >= STEADY_USERS:
            self.patience, self.min_gain = 20, 0.003

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield "candidates", useful_candidates(self.data, most=16)
        yield "averaging", self.settings.candidates > 1
        if self.fused:  # harder negatives give larger gradients, whose noise the average cancels
            yield "learning_rate", 0.05 if self.settings.averaging else 0.05 / self.settings.candidates**0.25
        yield from super().automatic_settings()
        yield "regularization", 0.005 * self.settings.candidates**0.7
        yield "positive_regularization", self.settings.regularization
        yield "negative_regularization", self.settings.regularization

    def loader_options(self) -> dict[str, Any]:
        sampling = {"sampler": self.settings.sampler, "candidates": self.settings.candidates}
        return super().loader_options() | sampling | {"items": self.trained_items}

    @property
    def example_cost(self) -> float:
        return super().example_cost * (3 + self.settings.candidates) / 8
