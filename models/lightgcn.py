"""LightGCN: embeddings smoothed over the user-item graph (He, Deng, Wang, Li, Zhang, Wang 2020)."""

from collections.abc import Iterator
from functools import cached_property
from math import ceil
from typing import Annotated, Any, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from penchant.conf.validation import Automatic
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.triples import Triples, useful_candidates
from penchant.kernels import Sparse, transposed
from penchant.models.base.abilities import Parts, Side, Vectors
from penchant.models.base.model import Factors, Model

STEPS_PER_EPOCH, MAX_BATCH = 8, 2**19  # each step passes over the whole graph, so there are few


class SymmetricProduct(torch.autograd.Function):
    """A·x for a symmetric sparse A. The gradient is the same product, which is far faster than autograd's own."""

    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Sparse, values: Tensor) -> Tensor:
        context.operands = matrix, values
        return matrix.times(x.detach(), values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        matrix, values = context.operands
        return matrix.times(gradient.contiguous(), values), None, None


def inverse_root(degrees: Tensor) -> Tensor:
    return degrees.clamp(min=1).float().rsqrt()


class LightGCN(Model, name="lightgcn"):
    """With E the users' and items' embeddings, and A the graph of positives with each edge over √(both degrees),

        [P; Q] = (E + A·E + … + Aᴸ·E) / (L + 1)

    score(u, i) = p_u·q_i. The loss is BPR's, with λ on the rows of E that a triple touches.
    """

    class Settings(Model.Settings):
        factors: Factors
        layers: Annotated[int, Field(ge=0, le=16)]
        regularization: Automatic[NonNegativeFloat]
        candidates: Automatic[Annotated[int, Field(ge=1, le=1024)]]
        batch_size: Automatic[PositiveInt]

    settings: Settings
    user_tables = ("user_embeddings",)
    default_epochs, patience = 100, 20

    # The item side of the trained graph is kept, so that adding or forgetting a user changes nobody else's scores.
    item_factors: Tensor  # Q
    item_messages: Tensor  # what each item adds to the p_u of a user of degree 1

    def build(self) -> None:
        users, items, width = self.data.user_count, self.data.item_count, self.settings.factors
        self.user_embeddings = nn.Parameter(torch.zeros(users, width))
        self.item_embeddings = nn.Parameter(torch.zeros(items, width))
        self.register_buffer("item_factors", torch.zeros(items, width))
        self.register_buffer("item_messages", torch.zeros(items, width))

    def initialize(self) -> None:
        nn.init.normal_(self.user_embeddings, std=0.1)
        nn.init.normal_(self.item_embeddings, std=0.1)
        self.keep_item_side()

    @cached_property
    def graph(self) -> tuple[Sparse, Tensor]:
        """A and its entries. The users are its first rows, and the items follow."""
        data, positives = self.data, self.data.positives
        values = inverse_root(positives.counts)[positives.rows] * inverse_root(data.popularity)[positives.indices]
        by_item, item_values = transposed(positives, data.item_count, values)
        by_user = Sparse(positives.indptr, positives.indices + data.user_count)
        return Sparse.stack([by_user, by_item]), torch.cat([values, item_values])

    def propagate(self) -> tuple[Tensor, Tensor]:
        """[P; Q], and the same sum without its last layer."""
        layer = torch.cat([self.user_embeddings, self.item_embeddings]) / (self.settings.layers + 1)
        total, before_last = layer, torch.zeros_like(layer)
        for _ in range(self.settings.layers):
            layer = SymmetricProduct.apply(layer, *self.graph)
            total, before_last = total + layer, total
        return total, before_last

    def loss(self, batch: Triples) -> Tensor:
        users, items = self.propagate()[0].split([self.data.user_count, self.data.item_count])

        def score(some_users: Tensor, some_items: Tensor) -> Tensor:
            return (users.index_select(0, some_users) * items.index_select(0, some_items)).sum(1)

        negatives = batch.hardest_negatives(score)
        margins = score(batch.users, batch.positives) - score(batch.users, negatives)
        user_norms, item_norms = self.user_embeddings.square().sum(1), self.item_embeddings.square().sum(1)
        penalty = user_norms[batch.users] + item_norms[batch.positives] + item_norms[negatives]
        return (self.settings.regularization / 2 * penalty - logsigmoid(margins)).sum()

    @torch.no_grad()
    def keep_item_side(self) -> None:
        total, before_last = (table[self.data.user_count :] for table in self.propagate())
        self.item_factors.copy_(total)
        self.item_messages.copy_(before_last * inverse_root(self.data.popularity)[:, None])
        self.clear_caches()

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit":
            self.keep_item_side()

    def on_train_epoch_end(self) -> None:
        self.keep_item_side()

    @cached_property
    @torch.no_grad()
    def user_factors(self) -> Tensor:
        """P, from each user's own embedding and their positives' messages."""
        positives, own = self.data.positives, self.user_embeddings / (self.settings.layers + 1)
        return own + positives.times(self.item_messages) * inverse_root(positives.counts)[:, None]

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return (self.user_factors[users] * self.item_factors[items]).sum(1)

    def vectors(self, time: float | None = None) -> Vectors:
        return Vectors(self.user_factors, self.item_factors)

    def embeddings(self, side: Side) -> Tensor:
        return self.user_factors if side == "user" else self.item_factors

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        positives, factors = self.data.positives, self.item_factors[item]
        history = positives.indices[positives.indptr[user] : positives.indptr[user + 1]]
        shares = self.item_messages[history] @ factors / max(len(history), 1) ** 0.5
        own = float(self.user_embeddings[user] @ factors) / (self.settings.layers + 1)
        return dict(zip(history.tolist(), shares.tolist(), strict=True)) | {"user": own}

    def fold_in(self, new_users: Self) -> None:
        """A new user's own embedding stays at zero, and their items' messages make up p_u."""

    # Automatic settings and cost estimates.

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield "candidates", useful_candidates(self.data, most=8)
        yield "regularization", 0.0007 * self.settings.candidates**0.7  # harder negatives give larger gradients
        yield "batch_size", min(ceil(len(self.data) / STEPS_PER_EPOCH), MAX_BATCH)
        yield from super().automatic_settings()

    def loader_options(self) -> dict[str, Any]:
        return super().loader_options() | {"candidates": self.settings.candidates}

    def training_bytes(self, data: Interactions) -> int:
        tables = (data.user_count + data.item_count) * (self.settings.layers + 4)
        return 16 * len(data) + 4 * self.settings.factors * (
            tables + 2 * (self.settings.candidates or 8) * min(len(data), MAX_BATCH)
        )
