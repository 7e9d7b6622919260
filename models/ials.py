"""Implicit alternating least squares (Hu, Koren, Volinsky 2008)."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from penchant import kernels
from penchant.conf.validation import Automatic
from penchant.datamodules.data import confidence
from penchant.datamodules.pairs import Pairs, PairsDataModule
from penchant.evaluation import attribution
from penchant.kernels import Sparse
from penchant.models.base.abilities import Parts
from penchant.models.base.abilities import Side as Which
from penchant.models.base.feature_prior import FeaturePrior
from penchant.models.base.features import FeatureFactorModel

SPARSE = 0.005  # the share of pairs that are recorded
EXACT_FACTORS = 128  # past this, conjugate gradients converge sooner than elimination ends


class Side(NamedTuple):
    """The recorded pairs, by user or by item, as least squares takes them."""

    pattern: Sparse
    weights: Tensor  # c − 1
    targets: Tensor  # c · preference
    ridge: Tensor  # each row's λ

    def anchored(self, partners: int, anchors: Tensor) -> Side:
        """Turns λ‖x‖² into λ‖x − m‖², less a constant, for the rows of a mask.

        The difference is −2λ x·m, which is one more entry with weight 0 and target λ. Its partner is the row's m, so
        the table of all m must follow the `partners` rows of the fixed table.
        """
        rows = (anchors & (self.pattern.counts > 0)).nonzero().squeeze(1).int()
        columns = zip(
            (self.pattern.rows, self.pattern.indices, self.weights, self.targets),
            (rows, partners + rows, self.weights.new_zeros(len(rows)), self.ridge[rows]),
            strict=True,
        )
        owners, *entries = map(torch.cat, columns)
        indptr, (indices, weights, targets) = kernels.group_by(owners, len(self.ridge), *entries)
        return Side(Sparse(indptr, indices), weights, targets, self.ridge)


def eigenbasis(table: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues of a table's Gramian, and the rotation that makes the Gramian diagonal."""
    diagonal, rotation = torch.linalg.eigh((table.T @ table).double().nan_to_num())
    floor = diagonal.max() * torch.finfo().eps  # what lies below is rounding, and with λ = 0 a solve divides by it
    return diagonal.clamp(min=floor).float(), rotation.float()


def rotate(tables: list[Tensor], rotation: Tensor) -> None:
    for table in tables:
        kernels.in_pieces(lambda rows: rows @ rotation, table, out=table)


class ImplicitALS(FeatureFactorModel, name="ials"):
    """Over all pairs, recorded or not, minimise

        Σ c_ui (preference_ui − p_u·q_i)² + Σ λ_u ‖p_u‖² + Σ λ_i ‖q_i‖²

    Preference is 1 for a positive and 0 otherwise. Confidence c is 1 + alpha·|r|, or 1 + alpha·log(1 + |r|/epsilon),
    so a negative r is a confident dislike. A row's λ is `regularization` times its mean confidence to the
    power `frequency_scaling` (Rendle, Krichene, Zhang, Koren 2021). c − 1 is divided by the item's relative
    popularity to the power `popularity_damping`, since a rare item says more about a user than a hit does.

    With features x, ‖q_i‖² becomes ‖q_i − x_iW‖², and likewise for users.
    """

    class Settings(FeatureFactorModel.Settings):
        regularization: Automatic[NonNegativeFloat]
        confidence: Literal["linear", "log"]
        alpha: NonNegativeFloat
        epsilon: Automatic[PositiveFloat]
        frequency_scaling: Annotated[float, Field(ge=0, le=2)]
        popularity_damping: Automatic[Annotated[float, Field(ge=0, le=1)]]
        solver: Literal["cg", "exact"]
        cg_steps: PositiveInt

    settings: Settings
    datamodule = PairsDataModule
    distributes = "solving"
    kernel_has_learning_rate, has_exact_fold_in = False, True
    default_epochs, max_epochs, patience = 15, 100, 4

    @cached_property
    def rarity(self) -> Tensor:
        return confidence.rarity(self.data.item_counts.float(), self.settings)

    def extra_confidence(self, values: Tensor) -> Tensor:
        return confidence.extra_confidence(values, self.data.min_value, self.settings, torch.log1p)

    def side(self, pattern: Sparse, values: Tensor, by_item: bool = False) -> Side:
        weights = kernels.in_pieces(self.extra_confidence, values)
        if self.settings.popularity_damping:
            weights *= self.rarity.index_select(0, pattern.rows if by_item else pattern.indices)
        columns = self.data.user_count if by_item else self.data.item_count
        preferences = kernels.in_pieces(self.data.is_positive, values)
        ridge = confidence.ridge(pattern.sum_rows(weights), columns, self.settings)
        return Side(pattern, weights, preferences.addcmul_(preferences, weights), ridge)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self.by_item = self.side(*self.data.by_item(), by_item=True)
        self.by_user = self.side(self.data.seen, self.data.values)
        self.data.exchange("items", self.by_item.ridge)
        self.target_sum = self.by_user.targets.sum()
        if "item" in self.priors:
            self.by_item = self.by_item.anchored(self.data.user_count, self.priors["item"].is_trained)
        if "user" in self.priors:
            self.by_user = self.by_user.anchored(self.data.item_count, self.priors["user"].is_trained)

    def deviations(self, which: Which) -> Tensor:
        """What λ shrinks: the factors, less any that the features predict."""
        factors = self.factors_of(which)
        return (
            factors - self.priors[which].means * self.priors[which].is_trained[:, None]
            if which in self.priors
            else factors
        )

    def regression(self, side: Which) -> tuple[Tensor, Tensor, float]:
        if not self.settings.regularization:
            return super().regression(side)
        ridge = (self.by_user if side == "user" else self.by_item).ridge
        return self.factors_of(side), ridge, self.settings.feature_regularization * self.settings.regularization

    @property
    def trained_item_factors(self) -> Tensor:
        return self.item_factors if self.trained_items is None else self.item_factors[self.trained_items]

    def on_fit_end(self) -> None:
        del self.by_item, self.by_user

    def loss(self, batch: Pairs) -> Tensor:
        """The Gramian QᵀQ charges every pair as unrecorded; the recorded ones are then corrected."""
        users, items, values = batch.observed()
        scores, p, q = self.score(users, items), self.user_factors[batch.users], self.trained_item_factors
        confidences = 1 + self.extra_confidence(values) * self.rarity[items]
        errors = confidences * (self.data.is_positive(values).float() - scores).square()
        all_pairs = ((p.T @ p) * (q.T @ q)).sum() + (errors - scores.square()).sum()
        item_share = len(values) / len(self.data)
        return (
            all_pairs
            + self.by_user.ridge[batch.users] @ self.deviations("user")[batch.users].square().sum(1)
            + item_share * self.by_item.ridge @ self.deviations("item").square().sum(1)
        )

    def fused_step(self, batch: Pairs) -> float | Tensor:
        for which, prior in self.priors.items():  # those scored from features are not negatives
            self.factors_of(which)[prior.is_cold] = 0
        self.solve(self.item_factors, self.user_factors, self.by_item, self.priors.get("item"))
        self.data.exchange("items", self.item_factors)
        user_part = self.solve(self.user_factors, self.item_factors, self.by_user, self.priors.get("user"))
        self.data.exchange("users", self.user_factors)
        item_penalty = self.by_item.ridge @ torch.linalg.vector_norm(self.deviations("item"), dim=1).square()
        if of_users := self.priors.get("user"):
            user_part += (self.by_user.ridge * of_users.is_trained) @ of_users.means.square().sum(1)
        return user_part + self.target_sum + self.data.once(item_penalty)

    def solve(self, solved: Tensor, fixed: Tensor, side: Side, prior: FeaturePrior | None) -> float | Tensor:
        """Half an epoch. Both tables are first rotated so that the Gramian is diagonal, which changes no score."""
        diagonal, rotation = map(self.data.agreed, eigenbasis(fixed))
        tables = [solved, fixed, *(table for each in self.priors.values() for table in (each.means, each.weights))]
        rotate(tables, rotation)
        partners = torch.cat([fixed, prior.means]) if prior else fixed
        steps = self.settings.cg_steps if self.settings.solver == "cg" else None
        loss = kernels.least_squares(
            solved, partners, side.pattern, side.weights, side.targets, diagonal, side.ridge, steps
        )
        if self.settings.averaging:  # tables in different rotations cannot be averaged
            rotate(tables, rotation.T)
        return loss

    @cached_property
    def item_basis(self) -> tuple[Tensor, Tensor]:
        """The `eigenbasis` of the trained items' factors."""
        return eigenbasis(self.trained_item_factors.detach())

    def fold_in(self, new_users: Self) -> None:
        data, (diagonal, rotation) = new_users.data, self.item_basis
        side = self.side(data.seen, data.values)
        items, places = kernels.distinct(data.seen.indices)
        steps = None if self.width <= EXACT_FACTORS else 50
        side, partners = side._replace(pattern=Sparse(data.seen.indptr, places)), self.item_factors[items]
        if prior := new_users.priors.get("user"):
            side, partners = side.anchored(len(items), prior.is_trained), torch.cat([partners, prior.means])
        rows, rotated = new_users.user_factors, partners @ rotation
        kernels.least_squares(rows, rotated, side.pattern, side.weights, side.targets, diagonal, side.ridge, steps)
        rows.copy_(rows @ rotation.T)

    def explain_by_history(self, user: int, item: int) -> Parts:
        """Each positive j gives c_uj · q_iᵀ (λI + QᵀC_uQ)⁻¹ q_j.

        The remainder is what the solver left, and what the user's features add.
        """
        data, (diagonal, rotation) = self.data.of_users(torch.tensor([user], device=self.device)), self.item_basis
        side, factors, items = self.side(data.seen, data.values), self.item_factors, data.seen.indices
        prior = rotation * (diagonal + side.ridge) @ rotation.T
        problem = self.user_factors[user], factors[item], items, factors[items], prior, side.weights, side.targets
        return attribution.by_least_squares(*(part.numpy(force=True) for part in problem))

    def divergence_remedy(self) -> str:
        return (
            "Lower model.alpha, raise model.regularization or set model.confidence=log."
            if self.fused
            else super().divergence_remedy()
        )

    # Automatic settings and cost estimates.

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield from super().automatic_settings()
        values = self.data.typical_values
        values = values[:: len(values) // 50_000 + 1].abs()
        is_sparse = self.data.total_pairs < SPARSE * self.data.user_count * self.data.item_count
        yield "popularity_damping", 0.3 * (is_sparse and self.settings.confidence == "log")
        yield "epsilon", float(values[values > 0].median().nan_to_num(1))
        yield "regularization", 40 * min(1, self.data.total_pairs / 20_000) ** 0.5  # 40 is too strong for tiny data
