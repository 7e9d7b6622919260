"""Self-attentive sequential recommendation (Kang and McAuley 2018), trained with a softmax."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

import torch
from pydantic import Field, PositiveInt, ValidationInfo, field_validator
from torch import Tensor, nn
from torch.nn.functional import dropout, normalize, scaled_dot_product_attention

from penchant.conf.validation import Automatic
from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.features.matrix import FeatureMatrix
from penchant.datamodules.sequences import PADDING, Sequences, SequencesDataModule, in_order
from penchant.models.base.abilities import Parts, Side, Vectors
from penchant.models.base.factors import explain_by_history
from penchant.models.base.model import Factors, Model

STEPS_PER_EPOCH, MIN_BATCH, MAX_BATCH = 128, 256, 8192
INITIAL_DEVIATION = 0.02
ITEMS_AT_ONCE = 2**14  # when encoding users

log = logging.getLogger(__name__)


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
    With features x, q_i is the item's own vector plus x_i·W. Training drops the former at random, so that the features
    learn to stand alone for an item with no rows.
    """

    class Settings(Model.Settings):
        factors: Factors
        layers: Annotated[int, Field(ge=1, le=32)]
        heads: PositiveInt
        length: Annotated[int, Field(ge=1, le=1024)]
        temperature: Annotated[float, Field(ge=0.02)]
        negatives: PositiveInt
        dropout: Annotated[float, Field(ge=0, lt=1)]
        features: bool
        id_dropout: Annotated[float, Field(ge=0, le=1)]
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

    def needs(self) -> Needs:
        return Needs(self.feedback, sparse_features=self.settings.features)

    @property
    def features(self) -> FeatureMatrix | None:
        return self.data.features("item") if self.settings.features else None

    def described(self, side: Side) -> Tensor | None:
        return self.features.described if self.features and side == "item" else None

    def build(self) -> None:
        settings = self.settings
        self.item_factors = nn.Parameter(torch.zeros(self.data.item_count, settings.factors))
        if self.features:
            self.feature_factors = nn.Parameter(torch.zeros(len(self.features.names), settings.factors))
        self.blocks = nn.ModuleList(
            Block(settings.factors, settings.heads, settings.length) for _ in range(settings.layers)
        )
        self.input_norm = nn.LayerNorm(settings.factors)

    def initialize(self) -> None:
        nn.init.normal_(self.item_factors, std=INITIAL_DEVIATION)
        if self.features:
            nn.init.normal_(self.feature_factors, std=INITIAL_DEVIATION)
            self.item_factors.data[self.features.described] = 0
        if self.data.features("user"):
            log.warning("sasrec knows a user by their items alone, and does not learn from data.users.")

    def item_vectors(self, items: Tensor, id_dropout: float = 0.0) -> Tensor:
        """q: (n,) → (n, factors)"""
        vectors = self.item_factors.index_select(0, items)
        if self.features:
            features = self.features.take(items)
            if id_dropout:
                dropped = features.described & (torch.rand(len(items), device=self.device) < id_dropout)
                vectors = vectors * ~dropped[:, None]
            vectors = vectors + features.times(self.feature_factors)
        return normalize(vectors)

    def encode(self, inputs: Tensor, users: Tensor, rate: float = 0.0) -> Tensor:
        """h after each of the item vectors, (rows, length, factors), from it and the same user's earlier ones."""
        visible = (users[:, :, None] == users[:, None, :]).tril()
        x = dropout(self.input_norm(inputs), rate)
        for block in self.blocks:
            x = block(x, visible, rate)
        return normalize(x, dim=-1)

    @cached_property
    def possible_negatives(self) -> Tensor:
        """An item known only by its features is left out, or training would teach that such items are never next."""
        cold = self.data.item_counts == 0
        return (~(cold & (self.features.described if self.features else False))).nonzero().squeeze(1)

    def loss(self, batch: Sequences) -> Tensor:
        settings, possible, real = self.settings, self.possible_negatives, batch.users != PADDING
        drawn = possible[torch.randperm(len(possible), device=self.device)[: settings.negatives]]
        wanted = batch.items.flatten(), batch.targets[real], drawn
        items, places = torch.cat(wanted).unique(return_inverse=True)
        vectors = self.item_vectors(items, settings.id_dropout).index_select(0, places)
        inputs, targets, negatives = vectors.split(list(map(len, wanted)))

        states = (
            self.encode(inputs.unflatten(0, real.shape), batch.users, settings.dropout)[real] / settings.temperature
        )
        positive = (states * targets).sum(1)
        sampled = (states @ negatives.T).exp_().sum(1)  # cosines are bounded, so this cannot overflow
        others = (sampled - positive.exp() * torch.isin(batch.targets[real], drawn)).clamp(min=0)
        return ((positive.exp() + others * len(possible) / len(drawn)).log() - positive).sum()

    @cached_property
    @torch.no_grad()
    def item_table(self) -> Tensor:
        """q for every item."""
        return self.item_vectors(torch.arange(self.data.item_count, device=self.device))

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
                states[users[:, 0]] = self.encode(self.item_table[items], users.expand_as(items))[:, -1]
        return states

    def on_validation_start(self) -> None:
        self.clear_caches()

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return (self.user_factors[users] * self.item_table[items]).sum(1)

    def vectors(self, time: float | None = None) -> Vectors:
        return Vectors(self.user_factors, self.item_table)

    def user_vectors(self, time: float | None = None) -> tuple[Tensor, None]:
        return self.user_factors, None

    def embeddings(self, side: Side) -> Tensor:
        return self.user_factors if side == "user" else self.item_table

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        return explain_by_history(self.vectors(), self.data.positives, user, item)

    def fold_in(self, new_users: Self) -> None:
        """Users have no weights of their own, so this only shares a cache."""
        new_users.item_table = self.item_table

    # Automatic settings and cost estimates.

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
