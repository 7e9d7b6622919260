"""The informative ensemble (Zheng, Chen, Liu, Yang, Yu 2012): trees over members' scores and meta-features."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import hardshrink, softsign

from penchant import kernels
from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import Feedback
from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.kernels.dense import dense_top_k
from penchant.models.base.abilities import FoldIn, Side, cannot, described_by, embeddings_of
from penchant.models.base.model import Model
from penchant.models.base.ranker import Ranker
from penchant.models.ensemble.blender import Blender, TreeSettings
from penchant.models.ensemble.meta_features import MetaFeatures
from penchant.models.ensemble.time_features import TimeFeatures

Members = Annotated[list[str | dict[str, Any]], Field(min_length=1, max_length=32)]
USERS_AT_ONCE = 512
HEAD = 10  # the mean of this many scores stands for the top of a member's list
ROUNDING = 1e-4  # of a list's span: scores this close are one, as a member's top-k and its `predict` round differently


class Pool(NamedTuple):
    """The candidates to rerank for some users: the union of the members' top items."""

    users: Tensor
    items: Sparse  # for each of `users`: every member's best items and, if those exclude them, the seen ones
    levels: list[Tensor]  # for each member, its scores down each user's list


def _count_above(levels: Tensor, rows: Tensor, scores: Tensor) -> Tensor:
    """How many of its row's falling levels exceed each score, by bisection."""
    size, first, flat = levels.shape[1], rows.long() * levels.shape[1], levels.flatten()
    low = first.clone()
    while size > 1:
        low += size // 2 * (flat.index_select(0, low + size // 2) > scores)
        size -= size // 2
    return low - first + (flat.index_select(0, low) > scores)


class Ensemble(Model, name="ensemble"):
    """For ratings and labels, a `Blender` of the members' predictions.

    For rankings, it gives the probability of a positive for each item in the user's `Pool`. All other items follow,
    with scores between −1 and 0, in the first member's order. The training run fits the members and the blender.
    """

    class Settings(TreeSettings, Model.Settings):
        optimizer: Literal["adam"] = "adam"  # unused: each member has its own
        members: Members | None
        usual_members: dict[Literal[Feedback, "dated", "ordered"], Members]
        time_features: bool
        count_floor: Annotated[int, Field(ge=0)]
        feedback: Feedback | None
        blender: Literal["linear", "trees", "meta", "network"] | None
        candidates: Annotated[int, Field(ge=1, le=10_000)]
        blend_folds: Annotated[int, Field(ge=0, le=100)] | None
        trained: list[tuple[str, dict[str, Any]]] = []  # noqa: RUF012  # each member's class and settings, for loading

    settings: Settings
    max_epochs = 0
    handles_time = True  # its members have their own recency and trend
    limits: Tensor  # of the ratings
    listed: list[Model]  # the members

    def build(self) -> None:
        if not self.settings.trained or self.settings.feedback is None:
            raise InputError('An ensemble takes several fits, and so no single Trainer. Use penchant.fit("ensemble").')
        self.feedback = self.settings.feedback
        if not hasattr(self, "listed"):
            self.listed = [Model.registry[name](**values).attach(self.data) for name, values in self.settings.trained]
        self.members, self.meta = nn.ModuleList(self.listed), MetaFeatures(self.data, self.settings.count_floor)
        self.time_features = TimeFeatures(self.data) if self.has_time_features else None
        self.blender: nn.Module = Blender()
        self.register_buffer("limits", torch.zeros(2))

    @classmethod
    def of(cls, members: list[Model], settings: Settings) -> Self:
        """An ensemble of trained members, with a blender yet to be fitted."""
        trained, data = [(member.name, member.settings.model_dump()) for member in members], members[0].data
        ensemble = cls(**dict(settings) | {"trained": trained})
        ensemble.listed = members
        ensemble.attach(data).place(data.values.device).initialize()
        return ensemble.eval()

    def with_members(self, members: list[Model]) -> Self:
        """The same blender, over members that have learnt from more rows."""
        ensemble = self.of(members, self.settings)
        ensemble.blender = self.blender
        return ensemble

    @property
    def has_time_features(self) -> bool:
        return self.settings.time_features and self.feedback == "implicit" and self.data.times is not None

    def initialize(self) -> None:
        self.limits = torch.stack(self.data.values.aminmax())
        self.meta.initialize()
        if self.time_features:
            self.time_features.initialize()

    def needs(self) -> Needs:
        return Needs(
            self.settings.feedback, item_features=True, taxonomy=True, sparse_features=True, user_features=True
        )

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield "trees", 150 if self.settings.feedback == "implicit" and self.data.times is not None else 500
        yield "learning_rate", 0.1 if self.settings.feedback == "implicit" else 0.05

    @cached_property
    def rankers(self) -> list[Ranker]:
        return list(map(Ranker, self.listed))

    @property
    def member_columns(self) -> int:
        return len(self.listed) * (3 if self.feedback == "implicit" else 1)

    def averaging_blender(self) -> Blender:
        """A blender that averages the members' predictions or, for rankings, their scaled scores."""
        blender, each = Blender(), [0.0, 1.0, 0.0] if self.feedback == "implicit" else [1.0]
        blender.weights = blender.mix.new_tensor([*each * len(self.listed), 0]) / len(self.listed)
        return blender.to(self.device)

    def inputs(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        predictions = [ranker.predict(users, items, times) for ranker in self.rankers]
        predictions = [each.logit(1e-4) for each in predictions] if self.feedback == "labels" else predictions
        return torch.column_stack([*predictions, self.meta(users, items, times)])

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return self.score_at(users, items, None)

    @property
    def can_score_at_a_time(self) -> bool:
        return self.feedback != "implicit"

    def score_at(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        if self.feedback != "implicit":
            z = self.blender(self.inputs(users, items, times), users)
            return z.sigmoid() if self.feedback == "labels" else z.clamp(*self.limits)
        distinct, places = users.unique(return_inverse=True)
        pool, scores = self.pool(distinct), self._below_the_pool(self.rankers[0].predict(users, items))
        pooled = kernels.find(pool.items, places, items) >= 0
        scores[pooled] = self._probabilities(pool, places[pooled], items[pooled])
        return scores

    def pool(self, users: Tensor) -> Pool:
        seen = self.data.seen.emptied() if self.data.repeats else self.data.seen
        history = seen.take(users)[0]
        lists = [ranker.top_k(users, self.settings.candidates, seen) for ranker in self.rankers]
        listed = torch.cat([items for items, _ in lists], 1)
        owners = torch.cat([(listed >= 0).nonzero()[:, 0], history.rows])
        items = Sparse.from_pairs(owners, torch.cat([listed[listed >= 0], history.indices]), len(users))
        lowest = [scores.masked_fill(best < 0, torch.inf).amin(1, True).nan_to_num(posinf=0) for best, scores in lists]
        return Pool(
            users, items, [scores.where(best >= 0, low) for (best, scores), low in zip(lists, lowest, strict=True)]
        )

    def pool_inputs(self, pool: Pool, places: Tensor, items: Tensor) -> Tensor:
        """The blender's inputs: each member's score, scaled score and log rank, and then the meta-features."""
        users, columns = pool.users[places], []
        for ranker, levels in zip(self.rankers, pool.levels, strict=True):
            scores, bottom = ranker.predict(users, items), levels[:, -1]
            span = (levels[:, :HEAD].mean(1) - bottom).clamp(min=1e-6)[places]
            ranks = _count_above(levels, places, scores + ROUNDING * span)
            scaled = hardshrink((scores - bottom[places]) / span, ROUNDING)
            columns += [scores, scaled.clamp(-3, 5), (ranks + 2).log()]
        columns.append(self.meta(users, items, None))
        return torch.column_stack([*columns, self.time_features(users, items)] if self.time_features else columns)

    def _probabilities(self, pool: Pool, places: Tensor, items: Tensor) -> Tensor:
        return self.blender(self.pool_inputs(pool, places, items), pool.users[places]).sigmoid()

    @staticmethod
    def _below_the_pool(scores: Tensor) -> Tensor:
        return (softsign(scores) - 1) / 2

    def score_all(self, users: Tensor) -> Tensor | None:
        return self._dense_scores(users) if self.feedback == "implicit" else None

    def _dense_scores(self, users: Tensor) -> Tensor:
        pool, scores = self.pool(users), self._below_the_pool(self.rankers[0].score_all(users))
        scores[pool.items.rows, pool.items.indices] = self._probabilities(pool, pool.items.rows, pool.items.indices)
        return scores

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor] | None:
        if self.feedback != "implicit":
            return None
        lists = [self._reranked(some, k, seen, allowed) for some in users.split(USERS_AT_ONCE)]
        return torch.cat([items for items, _ in lists]), torch.cat([scores for _, scores in lists])

    def _reranked(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
        pool = self.pool(users)
        eligible = kernels.find(seen, users[pool.items.rows], pool.items.indices) < 0
        offered = pool.items.where(eligible if allowed is None else eligible & allowed[pool.items.indices])
        items, scores = offered.best(self._probabilities(pool, offered.rows, offered.indices), k)
        for short in (offered.counts < k).nonzero().squeeze(1).split(max(2**22 // self.data.item_count, 1)):
            if len(short):
                everything, history = self._dense_scores(users[short]), seen.take(users[short])[0]
                items[short], scores[short] = dense_top_k(everything, k, history, allowed)
        return items, scores

    def embeddings(self, side: Side) -> Tensor | None:
        return next((found for member in self.listed if (found := embeddings_of(member, side)) is not None), None)

    def described(self, side: Side) -> Tensor | None:
        return next((found for member in self.listed if (found := described_by(member, side)) is not None), None)

    def fold_in(self, new_users: Self) -> None:
        for member, theirs in zip(self.listed, new_users.listed, strict=True):
            if isinstance(member, FoldIn):
                member.fold_in(theirs)
            elif member.max_epochs:
                raise cannot(self.feedback, "serve new users from their history")
        new_users.rankers = [
            ours.with_users_of(theirs) for ours, theirs in zip(self.rankers, new_users.listed, strict=True)
        ]

    def for_other_users(self, data: Interactions) -> Self:
        other = super().for_other_users(data)
        other.blender = self.blender
        return other

    def weights_for(self, kept: Tensor | None, users: int) -> dict[str, Tensor]:
        return self.state_dict() | {
            f"members.{position}.{name}": tensor
            for position, member in enumerate(self.listed)
            for name, tensor in member.weights_for(kept, users).items()
        }
