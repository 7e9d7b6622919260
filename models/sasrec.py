"""Self-attentive sequential recommendation (Kang and McAuley 2018), trained with a softmax."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

import torch
from pydantic import Field, PositiveInt, ValidationInfo, field_validator
from torch import Tensor, nn
from torch.nn.functional import dropout, embedding, normalize, scaled_dot_product_attention

from penchant.conf.validation import Automatic
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.sequences import PADDING, Sequences, SequencesDataModule, in_order
from penchant.models.base.abilities import Parts, Side, Vectors
from penchant.models.base.factors import explain_by_history
from penchant.models.base.model import Factors, Model

STEPS_PER_EPOCH, MIN_BATCH, MAX_BATCH = 128, 256, 8192
ITEMS_AT_ONCE = 2**14  # when encoding users


class Block(nn.Module):
    """Causal self-attention and then a feed-forward layer, each added to its input."""

    def __init__(self, width: int, heads: int, length: int) -> None:
        super().__init__()
        self.heads = heads
        self.queries_keys_values = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.output = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
        )
        # Each head starts with its own preference for recent items.
        self.distance_bias = nn.Parameter(-torch.arange(length).log1p() / torch.arange(1, heads + 1)[:, None])

    def forward(self, x: Tensor, visible: Tensor, rate: float) -> Tensor:
        """`x` is (rows, length, width), and `visible` (rows, length, length) says which places each one attends to."""
        places = torch.arange(x.shape[1], device=x.device)
        bias = self.distance_bias[:, (places[:, None] - places).abs()].where(visible[:, None], -torch.inf)
        queries, keys, values = self.queries_keys_values(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(queries, keys, values, bias).transpose(1, 2).flatten(2)
        x = x + dropout(self.output(attended), rate)
        return x + dropout(self.feed_forward(x), rate)


class SASRec(Model, name="sasrec"):
    """A transformer reads a user's latest items and gives a vector h. score(u, i) is the cosine of h and q_i.

    The items that go in and the items that are scored share one table. At each place, the next item t costs

        −s_t / τ + log Σ_j exp(s_j / τ)

    On a large catalogue, the sum is estimated from `negatives` items that the batch shares.
    """

    class Settings(Model.Settings):
        factors: Factors
        layers: Annotated[int, Field(ge=1, le=32)]
        heads: PositiveInt
        length: Annotated[int, Field(ge=1, le=1024)]
        temperature: Annotated[float, Field(ge=0.02)]
        negatives: PositiveInt
        dropout: Annotated[float, Field(ge=0, lt=1)]
        batch_size: Automatic[PositiveInt]

        @field_validator("heads")
        @classmethod
        def divides_factors(cls, heads: int, info: ValidationInfo) -> int:
            if info.data.get("factors", heads) % heads:
                raise ValueError("it should divide model.factors")
            return heads

    settings: Settings
    datamodule = SequencesDataModule
    default_epochs, patience = 30, 6

    def build(self) -> None:
        settings = self.settings
        self.item_factors = nn.Parameter(torch.zeros(self.data.item_count, settings.factors))
        self.blocks = nn.ModuleList(
            Block(settings.factors, settings.heads, settings.length) for _ in range(settings.layers)
        )
        self.input_norm = nn.LayerNorm(settings.factors)

    def initialize(self) -> None:
        nn.init.normal_(self.item_factors, std=0.02)

    def item_vectors(self, items: Tensor) -> Tensor:
        return normalize(embedding(items, self.item_factors), dim=-1)

    def encode(self, items: Tensor, users: Tensor, rate: float = 0.0) -> Tensor:
        """h after each item, from that item and the same user's earlier ones in its row: (rows, length, factors)."""
        visible = (users[:, :, None] == users[:, None, :]).tril()
        x = dropout(self.input_norm(self.item_vectors(items)), rate)
        for block in self.blocks:
            x = block(x, visible, rate)
        return normalize(x, dim=-1)

    def loss(self, batch: Sequences) -> Tensor:
        settings, count, real = self.settings, self.data.item_count, batch.users != PADDING
        states = self.encode(batch.items, batch.users, settings.dropout)[real] / settings.temperature
        targets, drawn = batch.targets[real], torch.randperm(count, device=self.device)[: settings.negatives]
        positive = (states * self.item_vectors(targets)).sum(1)
        # Cosines are bounded, so these exponentials cannot overflow.
        sampled = (states @ self.item_vectors(drawn).T).exp_().sum(1)
        others = (sampled - positive.exp() * torch.isin(targets, drawn)).clamp(min=0) * count / len(drawn)
        return ((positive.exp() + others).log() - positive).sum()

    @cached_property
    @torch.no_grad()
    def user_factors(self) -> Tensor:
        """h after each user's latest item, or zeros for a user with no positives."""
        sequences = in_order(self.data, torch.arange(self.data.user_count, device=self.device))
        lengths = sequences.counts.clamp(max=self.settings.length)
        states = self.item_factors.new_zeros(len(lengths), self.settings.factors)
        for length in lengths[lengths > 0].unique().tolist():  # equal lengths need no padding
            for users in (lengths == length).nonzero().split(ITEMS_AT_ONCE // length):
                items = sequences.indices[sequences.indptr[users + 1] + torch.arange(-length, 0, device=self.device)]
                states[users[:, 0]] = self.encode(items, users.expand_as(items))[:, -1]
        return states

    def on_validation_start(self) -> None:
        self.clear_caches()

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return (self.user_factors[users] * self.item_vectors(items)).sum(1)

    def vectors(self, time: float | None = None) -> Vectors:
        return Vectors(self.user_factors, self.item_vectors(torch.arange(self.data.item_count, device=self.device)))

    def user_vectors(self, time: float | None = None) -> tuple[Tensor, None]:
        return self.user_factors, None

    def embeddings(self, side: Side) -> Tensor:
        return self.user_factors if side == "user" else self.vectors().items

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        return explain_by_history(self.vectors(), self.data.positives, user, item)

    def fold_in(self, new_users: Self) -> None:
        """Users have no weights of their own, so there is nothing to fit."""

    # Defaults and costs, which are no part of the maths.

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield "batch_size", min(max(len(self.data) // STEPS_PER_EPOCH, MIN_BATCH), MAX_BATCH)
        yield from super().automatic_settings()

    def loader_options(self) -> dict[str, Any]:
        return super().loader_options() | {"length": self.settings.length}

    @property
    def example_cost(self) -> float:
        return 300

    def training_bytes(self, data: Interactions) -> int:
        settings = self.settings
        per_item = settings.layers * (16 * settings.factors + 4 * settings.heads * settings.length)
        return 4 * (settings.batch_size or MAX_BATCH) * (per_item + 2 * min(settings.negatives, data.item_count))
