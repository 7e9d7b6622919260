"""Matrix factorisation with a sampled softmax over cosines (Wu et al. 2024, "BSL")."""

from collections.abc import Iterator
from math import ceil
from typing import Annotated, Any, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import dropout, normalize

from penchant.conf.validation import Automatic
from penchant.datamodules.pairs import Pairs, PairsDataModule
from penchant.kernels import Sparse
from penchant.models.base.abilities import Side, Vectors
from penchant.models.base.features import FeatureFactorModel
from penchant.models.base.gradients import log_sum_exp, row_sums, unit_rows

STEPS_PER_EPOCH, MAX_BATCH = 32, 2**19
FOLD_IN_STEPS = 30
COLD_LENGTH = 0.75  # about the cosine between a trained vector and the one that its features predict
MASKED = -70.0  # finite, for a user who has every negative among their positives


def _own_positives(positives: Sparse, drawn: Tensor, item_count: int) -> tuple[Tensor, Tensor]:
    """The rows and columns, in a table of users × `drawn` items, of each user's own positives."""
    places = drawn.new_full((item_count,), -1).index_copy_(0, drawn, torch.arange(len(drawn), device=drawn.device))
    columns = places.index_select(0, positives.indices)
    entries = (columns >= 0).nonzero().squeeze(1)
    return positives.rows.index_select(0, entries), columns.index_select(0, entries)


class Softmax(FeatureFactorModel, name="softmax"):
    """With cosines s, temperature τ, and negatives j shared by the batch, each positive (u, i) costs

        −s_ui / τ + ρ · log Σ_j exp(s_uj / τ)

    The sum leaves out u's own positives. A batch holds whole users, so it is taken once for each user.
    With features x, each epoch also charges each item's and user's unit vector `feature_strength` · ½ ‖q − xW‖².
    """

    class Settings(FeatureFactorModel.Settings):
        temperature: Automatic[Annotated[float, Field(ge=0.02)]]
        negative_weight: PositiveFloat
        negatives: PositiveInt
        dropout: Annotated[float, Field(ge=0, lt=1)]
        batch_size: Automatic[PositiveInt]
        feature_strength: NonNegativeFloat = 40

    settings: Settings
    datamodule = PairsDataModule
    default_epochs, patience, initial_norm = 60, 12, 0.8

    def directions(self, side: Side, rows: Tensor | slice = slice(None)) -> Tensor:
        """Unit vectors. One that comes from features alone is a guess, and is shortened."""
        units = normalize(self.factors_of(side)[rows])
        return (
            units.where(~self.priors[side].is_cold[rows, None], COLD_LENGTH * units) if side in self.priors else units
        )

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return (self.directions("user", users) * self.directions("item", items)).sum(-1)

    def vectors(self, time: float | None = None) -> Vectors:
        return Vectors(self.directions("user"), self.directions("item"))

    def user_vectors(self, time: float | None = None) -> tuple[Tensor, None]:
        return self.directions("user"), None

    def loss(self, batch: Pairs) -> Tensor:
        settings, items = self.settings, unit_rows(self.item_factors)
        positives, _ = self.data.positives.take(batch.users)
        users = unit_rows(dropout(self.user_factors.index_select(0, batch.users), settings.dropout))
        users = users / settings.temperature
        drawn = self._drawn(torch.randperm(len(items), device=items.device), settings.negatives)
        spread = log_sum_exp(users, items.index_select(0, drawn), _own_positives(positives, drawn, len(items)))
        loss = settings.negative_weight * positives.counts.float() @ spread - (users * row_sums(positives, items)).sum()
        if "item" in self.priors:
            share = len(positives.indices) / len(self.data.positives.indices)
            loss += self.data.once(settings.feature_strength * share * self.priors["item"].distance(items))
        if "user" in self.priors:
            own = self.directions("user", batch.users)
            loss += settings.feature_strength * self.priors["user"].distance(own, batch.users)
        return loss

    def _drawn(self, order: Tensor, count: int) -> Tensor:
        """The first `count` items of `order` that can be negatives."""
        return (order if self.trained_items is None else order[self.trained_items[order]])[:count]

    def regression(self, side: Side) -> tuple[Tensor, Tensor, float]:
        factors, importance, ridge = super().regression(side)
        return normalize(factors), importance, ridge

    def fold_in(self, new_users: Self) -> None:
        """The same loss, descended along the unit sphere against one draw of negatives."""
        settings, items = self.settings, self.directions("item")
        order = torch.randperm(len(items), generator=torch.Generator().manual_seed(0), device="cpu").to(self.device)
        drawn = self._drawn(order, 2 * settings.negatives)
        negatives, length = items[drawn], self.user_factors[:1024].norm(dim=1).mean()
        for users in new_users.data.positives.counts.nonzero().squeeze(1).split(1024):
            positives = new_users.data.positives.take(users)[0]
            directions = normalize(history := positives.times(items) / positives.counts[:, None])
            own = _own_positives(positives, drawn, len(items))
            for _ in range(FOLD_IN_STEPS):
                logits = directions @ negatives.T / settings.temperature
                logits[own] = MASKED
                pull = history - settings.negative_weight * logits.softmax(1) @ negatives
                directions = normalize(directions + 4 * settings.temperature * pull)
            new_users.user_factors[users] = directions * length

    # Automatic settings and cost estimates.

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield "batch_size", min(ceil(len(self.data) / STEPS_PER_EPOCH), MAX_BATCH)
        # A small catalogue has few near misses, and sharp scores would only memorise its positives.
        temperature = min(0.1 * (800_000 / max(len(self.data), 1)) ** 0.22, 0.2)
        yield "temperature", max(temperature * (0.7 if self.has_item_text else 1), 0.08)  # text limits overfitting
        yield from super().automatic_settings()
