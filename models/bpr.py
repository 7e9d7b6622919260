"""Bayesian personalised ranking (Rendle, Freudenthaler, Gantner, Schmidt-Thieme 2009)."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from penchant import kernels
from penchant.datamodules.triples import Sampler, Triples, TriplesDataModule
from penchant.models.base.factors import FactorModel
from penchant.models.base.newton import newton_rows

CANDIDATES_PER_EPOCH = 2**24
FOLD_IN_NEGATIVES = 4


class BPR(FactorModel, name="bpr"):
    """For each triple "u prefers i to j", minimise

        −ln σ(p_u·q_i − p_u·q_j) + ½ (λ_user ‖p_u‖² + λ_positive ‖q_i‖² + λ_negative ‖q_j‖²)

    With several candidates for j, the one that the model scores highest is used.
    """

    class Settings(FactorModel.Settings):
        regularization: NonNegativeFloat | None
        positive_regularization: NonNegativeFloat | None
        negative_regularization: NonNegativeFloat | None
        sampler: Sampler
        candidates: Annotated[int, Field(ge=1, le=1024)] | None

    distributes = "merging"
    usual_epochs = 100
    initial_norm = 0.3
    loss_limit = 5.0  # guessing costs ln 2

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        # Among few items, the hardest of many negatives is mostly a like that is yet to come.
        data, rows = self.data, max(len(self.data), 1)
        useful = min(data.user_count * data.item_count // (4 * rows), CANDIDATES_PER_EPOCH // rows, 16)
        yield "candidates", max(useful, 1) if data.triples is None else 1
        if self.fused:  # harder negatives push harder
            yield "learning_rate", 0.05 / self.settings.candidates**0.25
        yield from super().automatic_settings()
        yield "regularization", 0.005 * self.settings.candidates**0.7
        yield "averaging", self.settings.candidates > 1
        yield "positive_regularization", self.settings.regularization
        yield "negative_regularization", self.settings.regularization

    @property
    def regularization(self) -> tuple[float, float, float]:
        settings = self.settings
        return settings.regularization, settings.positive_regularization, settings.negative_regularization

    @property
    def example_cost(self) -> float:
        return super().example_cost * (3 + self.settings.candidates) / 8

    def datamodule(self) -> TriplesDataModule:
        return TriplesDataModule(self.data, self.batch_size, self.settings.sampler, self.settings.candidates)

    def loss(self, batch: Triples) -> Tensor:
        hardest = self.score(batch.users[:, None], batch.negatives).detach().argmax(1, keepdim=True)
        negatives = batch.negatives.gather(1, hardest).squeeze(1)
        rows = user, liked, other = (
            self.user_factors[batch.users],
            self.item_factors[batch.positives],
            self.item_factors[negatives],
        )
        penalty = sum(strength * row.square().sum() for strength, row in zip(self.regularization, rows, strict=True))
        return -logsigmoid((user * (liked - other)).sum(1)).sum() + penalty / 2

    def fused_step(self, batch: Triples) -> float | Tensor:
        return kernels.pairwise_sgd(
            self.user_factors,
            self.item_factors,
            batch.users,
            batch.positives,
            batch.negatives,
            self.settings.learning_rate,
            self.regularization,
            batch.seed,
        )

    def fold_in(self, new_users: Self) -> None:
        """The same loss over a few uniform negatives for each like, with the items held still."""
        data = new_users.data
        users = (data.seen.counts < data.item_count).nonzero().squeeze(1).int()
        _, liked, others = kernels.sample_triples(
            data.positives, data.seen, users, None, data.item_count, FOLD_IN_NEGATIVES, 0
        )
        gaps = (self.item_factors[liked][:, None] - self.item_factors[others]).flatten(0, 1)
        indptr = data.positives.offsets(users) * FOLD_IN_NEGATIVES
        ridge = (indptr.diff() + FOLD_IN_NEGATIVES) * max(self.settings.regularization, 1e-3)

        def derivatives(margins: Tensor) -> tuple[Tensor, Tensor]:
            return (-margins).sigmoid(), margins.sigmoid() * (-margins).sigmoid()

        new_users.user_factors[users] = newton_rows(indptr, gaps, derivatives, gaps.new_zeros(gaps.shape[1]), ridge)
