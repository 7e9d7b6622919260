"""Alternating least squares on the recorded ratings."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from penchant import kernels
from penchant.conf.validation import Automatic
from penchant.datamodules.pairs import Pairs, PairsDataModule
from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.models.base.model import Factors
from penchant.models.base.rating import RatingModel

TIE_BREAK = 1e-3  # the λ of a row that has fewer ratings than unpenalised weights, and so has many best fits


class ALS(RatingModel, name="als"):
    """With ratings r standardised, minimise

        Σ_recorded (r_ui − a_u − b_i − p_u·q_i)² + λ (Σ‖p_u‖² + Σ‖q_i‖²) + λ_bias (Σ a_u² + Σ b_i²)

    by solving for the items and the users in turn. With `biases` off, r is scaled but not centred.
    """

    class Settings(RatingModel.Settings):
        factors: Factors
        regularization: Automatic[NonNegativeFloat]
        bias_regularization: Automatic[NonNegativeFloat]
        biases: bool
        global_mean: bool = True
        solver: Automatic[Literal["cg", "exact"]]
        cg_steps: PositiveInt

    settings: Settings
    datamodule = PairsDataModule
    distributes: ClassVar[Literal["solving"] | None] = "solving"
    kernel_has_learning_rate, has_exact_fold_in = False, True
    default_epochs, max_epochs, patience = 12, 100, 3

    @property
    def learns_items(self) -> bool:
        return self.item_factors.requires_grad

    @property
    def has_unpenalized_weights(self) -> bool:
        return 0 in (self.settings.regularization, self.settings.bias_regularization)

    def build(self) -> None:
        if self.has_unpenalized_weights and self.settings.solver == "cg":
            raise InputError("model.solver=cg needs both λs above 0. Set model.solver=exact.")
        super().build()
        self.user_biases.requires_grad_(self.settings.biases)
        self.item_biases.requires_grad_(self.settings.biases and self.learns_items)

    def initialize(self) -> None:
        super().initialize()
        self.fit_scale(centred=self.settings.biases and self.settings.global_mean)

    def penalty(self, factors: Tensor, biases: Tensor) -> Tensor:
        return (
            self.settings.regularization * factors.square().sum()
            + self.settings.bias_regularization * biases.square().sum()
        )

    def loss(self, batch: Pairs) -> Tensor:
        users, items, ratings = batch.observed()
        errors = (self.scale.targets(ratings) - self.logits(users, items)).square().sum()
        item_penalty = (
            self.learns_items * len(ratings) / len(self.data) * self.penalty(self.item_factors, self.item_biases)
        )
        return errors + self.penalty(self.user_factors[batch.users], self.user_biases[batch.users]) + item_penalty

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.by_item = self.data.by_item() if self.learns_items else None

    def on_fit_end(self) -> None:
        del self.by_item

    def fused_step(self, batch: Pairs) -> float | Tensor:
        users, items = (self.user_factors, self.user_biases), (self.item_factors, self.item_biases)
        if self.by_item:
            self.solve(*items, *users, *self.by_item)
            self.data.exchange("items", *items)
        user_part = self.solve(*users, *items, self.data.seen, self.data.values)
        self.data.exchange("users", *users)
        return user_part + self.learns_items * self.data.once(self.penalty(*items))

    def solve(
        self,
        factors: Tensor,
        biases: Tensor,
        fixed: Tensor,
        fixed_biases: Tensor,
        pattern: Sparse,
        ratings: Tensor,
        exact: bool = False,
    ) -> float | Tensor:
        """Solve for one side, which is half an epoch. A bias is one more factor, whose partner is always 1."""
        settings = self.settings
        rows = torch.column_stack([factors, biases])
        partners = torch.column_stack([fixed, torch.full_like(fixed_biases, settings.biases)])
        targets = self.scale.targets(ratings).sub_(fixed_biases.index_select(0, pattern.indices))
        bias_strength = settings.bias_regularization if settings.biases else 1
        diagonal = rows.new_tensor([settings.regularization] * factors.shape[1] + [bias_strength])
        ridge = TIE_BREAK * (pattern.counts < (diagonal == 0).sum())
        steps = settings.cg_steps if settings.solver == "cg" and not exact else None
        objective = kernels.least_squares(
            rows, partners, pattern, torch.ones_like(targets), targets, diagonal, ridge, steps
        )
        factors.copy_(rows[:, :-1])
        biases.copy_(rows[:, -1])
        return objective + targets.square().sum()

    def fold_in(self, new_users: Self) -> None:
        seen = new_users.data.seen
        items, places = kernels.distinct(seen.indices)
        tables = new_users.user_factors, new_users.user_biases, self.item_factors[items], self.item_biases[items]
        self.solve(*tables, Sparse(seen.indptr, places), new_users.data.values, exact=True)

    def divergence_remedy(self) -> str:
        return "Raise model.regularization." if self.fused else super().divergence_remedy()

    # Automatic settings and cost estimates.

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield from super().automatic_settings()
        yield "regularization", 12 * min(1, self.data.total_pairs / 20_000) ** 0.5  # 12 is too strong for tiny data
        yield "bias_regularization", 4 * min(1, self.data.total_pairs / 20_000) ** 0.5
        yield "solver", "exact" if self.has_unpenalized_weights else "cg"
