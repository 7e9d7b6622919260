"""Bayesian personalised ranking (Rendle, Freudenthaler, Gantner, Schmidt-Thieme 2009)."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn.functional import logsigmoid

from penchant import kernels
from penchant.datamodules.triples import Sampler, Triples, TriplesDataModule
from penchant.models.factors import FactorModel


class BPR(FactorModel, name="bpr"):
    """For each triple "u prefers i to j", minimise

        −ln σ(p_u·q_i − p_u·q_j) + ½ (λ_user ‖p_u‖² + λ_positive ‖q_i‖² + λ_negative ‖q_j‖²)

    With several candidates for j, the one that the model scores highest is used.
    """

    class Settings(FactorModel.Settings):
        regularization: NonNegativeFloat
        positive_regularization: NonNegativeFloat | None
        negative_regularization: NonNegativeFloat | None
        sampler: Sampler
        candidates: Annotated[int, Field(ge=1, le=1024)]

    settings: Settings
    default_epochs = 100
    patience = 30
    loss_limit = 5.0  # guessing costs ln 2

    @property
    def regularization(self) -> tuple[float, float, float]:
        user, positive, negative = (
            self.settings.regularization,
            self.settings.positive_regularization,
            self.settings.negative_regularization,
        )
        return user, user if positive is None else positive, user if negative is None else negative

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
        penalty = sum(
            strength * row.square().sum() for strength, row in zip(self.regularization, rows, strict=True)
        )
        return -logsigmoid((user * (liked - other)).sum(1)).sum() + penalty / 2

    def fused_step(self, batch: Triples) -> float:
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
