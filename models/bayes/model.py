"""The SVDFeature model, sampled by Gibbs and averaged (Rendle, Zhang, Koren 2019)."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor
from torch.nn.functional import pad

from penchant import kernels
from penchant.conf.validation import Automatic
from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.pairs import Pairs, PairsDataModule
from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.kernels.features import ITEM_SIDE, USER_SIDE, Entries, Features
from penchant.models.base.descent import UNEXPLAINED
from penchant.models.base.rating import RatingModel
from penchant.models.bayes.chain import Block, Chain, Family
from penchant.models.terms.base import KEY_BITS, Term, make_terms
from penchant.models.terms.settings import TermSettings

BURN_IN = 0.15  # the share of the sweeps that is not kept
STARTING_VARIANCE = 0.1  # of p_u·q_i, on standardised ratings
KEPT_FLOATS, MIN_SAMPLES = 2**26, 8  # by default, over all kept draws


class Bayes(RatingModel, name="bayes"):
    """r̂ is the mean, over draws from the posterior, of the z of `SVDFeature`. Every prior is learnt.

    `implicit` also has its mirror, |R(i)|^-½ Σ x_u over the item's users, and item features add to the item side.
    Those two are kept as part of q_i, so the file holds no x_u.

    Averaged factors do not give the averaged prediction. The tables hold the draws side by side instead, each
    divided by √draws, so that one wide inner product is their mean. Scalars are simply averaged.
    """

    class Settings(TermSettings, RatingModel.Settings):
        optimizer: Literal["fused"]
        standardize: Literal[True] = True  # its priors assume it
        samples: Automatic[Annotated[int, Field(ge=1, le=10_000)]]
        item_features: bool
        noise_prior: PositiveFloat | None

    settings: Settings
    datamodule = PairsDataModule
    kernel_has_learning_rate = False
    default_epochs, max_epochs, stops_early = 200, 10_000, False
    update_share = 1 / 2  # it needs no burn-in, but as many draws
    kept: Tensor  # how many draws the tables hold

    def terms(self) -> dict[str, Term]:
        if "local_implicit" in self.settings.terms:
            raise InputError("bayes cannot sample the local_implicit term. Leave it out of model.terms.")
        return make_terms(self.data, self.settings)

    def build(self) -> None:
        super().build()
        self.register_buffer("kept", torch.tensor(0))
        self.resumed_chain: list[Tensor] = []  # its state in a checkpoint, until the chain is made

    def initialize(self) -> None:
        self.fit_scale()
        self.space.initialize(0)

    def on_fit_start(self) -> None:
        super().on_fit_start()
        features = self.space.training_features()
        self.side_blocks = self._user_block(), self._item_block()
        self.term_blocks = list(self._term_blocks(features))
        blocks = [*self.side_blocks, *(block for block, _ in self.term_blocks)]
        for block in blocks:
            # Small factors get a tight prior, which takes many sweeps to loosen if no other family leads the way.
            is_alone = block.has_own and len(block.families) == 1
            block.weights[1:].normal_(
                0, (STARTING_VARIANCE / max(self.settings.factors, 1)) ** 0.25 if is_alone else 0.1
            )
        if self.kept:
            self._start_from_first_draw()
        targets, products = self.scale.targets(self.data.values), [(USER_SIDE, ITEM_SIDE), *features.products]
        self.chain = Chain(blocks, products, targets, self.data.seen, self.settings.noise_prior)
        for ours, saved in zip(self.chain.state(), self.resumed_chain, strict=False):
            ours.copy_(saved)
        self.resumed_chain = []

    def _start_from_first_draw(self) -> None:
        """In an update, start the chain from the old model's first draw."""
        tables = torch.cat([self.user_factors, self.space.set_factors]), self.item_factors
        for block, biases, factors in zip(self.side_blocks, (self.user_biases, self.item_biases), tables, strict=True):
            block.weights.zero_()
            block.weights[0, : len(biases)] = biases.detach()
            block.weights[1:, : len(factors)] = factors.detach()[:, : self.settings.factors].T * self.kept.sqrt()

    def on_fit_end(self) -> None:
        del self.chain, self.side_blocks, self.term_blocks

    def _sets(self, sets: Sparse, members: int) -> Family:
        return Family(*kernels.transposed(sets, members, sets.counts.rsqrt()[sets.rows]))

    def _user_block(self) -> Block:
        data, families = self.data, [Family.own(self.data.user_count, self.device)]
        families += [self._sets(term.sets, data.item_count) for term in self.space.set_terms]
        return Block(data.seen.rows, data.user_count, families, USER_SIDE, self.settings.factors, True)

    def _item_block(self) -> Block:
        data, families = self.data, [Family.own(self.data.item_count, self.device)]
        for term in self.space.set_terms:
            families.append(
                self._sets(kernels.transposed(term.sets, data.item_count, term.sets.indices)[0], data.user_count)
            )
        if self.settings.item_features and (features := data.metadata.features) is not None:
            present = features.T != 0
            families.append(
                Family(Sparse.from_counts(present.sum(1), present.nonzero()[:, 1].int()), features.T[present])
            )
        return Block(data.seen.indices, data.item_count, families, ITEM_SIDE, self.settings.factors, True)

    def _term_blocks(self, features: Features) -> Iterator[tuple[Block, Tensor]]:
        """Blocks with a row for each rating. Each comes with the rows that it fills in the space's table."""
        if features.scalar:
            yield self._term_block(features.scalar, self.space.scalar_keys, None)
        if features.latent and self.settings.factors:
            rows, values, groups = features.latent
            for group in groups.unique().tolist():
                entries = Entries(rows.where(groups == group), values[groups == group], groups)
                yield self._term_block(entries, self.space.factor_keys, group)

    def _term_block(self, entries: Entries, keys: Tensor, group: int | None) -> tuple[Block, Tensor]:
        columns, values = kernels.transposed(entries.rows, len(keys), entries.values)
        used = columns.counts.nonzero().squeeze(1)
        parts = used.split((keys[used] >> KEY_BITS).unique_consecutive(return_counts=True)[1].tolist())
        families = [Family(taken, values[places]) for taken, places in map(columns.take, parts)]
        rows = torch.arange(len(self.data), dtype=torch.int32, device=self.device)
        return Block(rows, len(rows), families, group, self.settings.factors), used

    def fused_step(self, batch: Pairs) -> Tensor:
        errors, planned = self.chain.sweep(), self.trainer.max_epochs or -1
        sweeps = planned if planned > 0 else self.default_epochs
        left, usable = sweeps - 1 - self.current_epoch, sweeps - int(BURN_IN * sweeps)
        spacing = max(usable / self.settings.samples, 1)
        if left >= usable or self.current_epoch == sweeps - usable:
            self._keep(0)  # until the burn-in ends, validation sees the latest draw
        elif int((left + 1) / spacing + 1e-9) > int(left / spacing + 1e-9) and self.kept < self.settings.samples:
            self._keep(int(self.kept))
        return errors.square().sum() / 2

    def _keep(self, slot: int) -> None:
        """Store the chain's current state as draw number `slot`, and rescale the earlier draws to keep the mean."""
        space, rank, share = self.space, self.settings.factors, 1 / (slot + 1)
        users, items = self.side_blocks
        own, *implicit = users.weights[1:].split(users.sizes, 1)
        self.user_biases.lerp_(users.sums(slice(1))[0], share)
        self.item_biases.lerp_((item_sums := items.sums())[0], share)
        drawn: list[tuple[Tensor, Any, Tensor]] = [
            (self.user_factors, slice(None), own),
            (self.item_factors, slice(None), item_sums[1:]),
        ]
        drawn += [(space.set_factors, slice(None), weights) for weights in implicit]
        for block, rows in self.term_blocks:
            if block.group is None:
                space.scalars.lerp_(block.weights[0], share)
            else:
                drawn.append((space.factors, rows, block.weights[1:]))
        for table in (self.user_factors, self.item_factors, space.set_factors, space.factors):
            table[:, : int(self.kept) * rank] *= (1 - share) ** 0.5
        for target, rows, weights in drawn:
            target[rows, slot * rank : (slot + 1) * rank] = weights.T * share**0.5
        self.kept.fill_(slot + 1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if hasattr(self, "chain"):
            checkpoint["chain"] = self.chain.state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.resumed_chain = checkpoint.get("chain", [])

    @cached_property
    def user_priors(self) -> list[tuple[Tensor, Tensor]]:
        """For each draw, the variance and the mean of the trained users' factors and bias."""
        rank, draws, trained = self.settings.factors, int(self.kept), self.data.seen.counts > 0
        factors = (self.user_factors[:, draw * rank : (draw + 1) * rank] * draws**0.5 for draw in range(draws))
        return [
            torch.var_mean(torch.column_stack([each, self.user_biases])[trained], 0, correction=0) for each in factors
        ]

    def fold_in(self, new_users: Self) -> None:
        """For each draw, the most likely factors and bias among users like the trained ones."""
        data, rank, draws = new_users.data, self.settings.factors, int(self.kept)
        rest, user_side, item_side = new_users.sides(data.seen.rows, data.seen.indices, data.times)
        targets = self.scale.targets(data.values) - rest
        pattern = Sparse(data.seen.indptr, torch.arange(len(data), dtype=torch.int32, device=self.device))
        for draw, (variance, mean) in enumerate(self.user_priors):
            part = slice(draw * rank, (draw + 1) * rank)
            partners = pad(item_side[:, part] * draws**0.5, (0, 1), value=1)
            left = targets - draws * (user_side[:, part] * item_side[:, part]).sum(1) - partners @ mean
            rows, ridge = mean.new_zeros(data.user_count, rank + 1), mean.new_zeros(data.user_count)
            precision = UNEXPLAINED / variance.clamp(min=1e-6)
            kernels.least_squares(rows, partners, pattern, torch.ones_like(left), left, precision, ridge, 16)
            new_users.user_factors[:, part] = (rows + mean)[:, :-1] / draws**0.5
            new_users.user_biases.data += (rows + mean)[:, -1] / draws

    # Automatic settings and cost estimates.

    def needs(self) -> Needs:
        settings, named = self.settings, self.settings.terms or ()
        attributes = "item_features" in named, "user_features" in named
        return Needs(self.feedback, settings.item_features, settings.may_use("taxonomy"), *attributes)

    def training_bytes(self, data: Interactions) -> int:
        floats = (data.user_count + data.item_count) * self.settings.factors * (self.settings.samples or MIN_SAMPLES)
        return 4 * floats + 32 * len(data)

    @property
    def width(self) -> int:
        return self.settings.factors * self.settings.samples

    @property
    def example_cost(self) -> float:
        return 10 / self.settings.samples  # a prediction takes every draw, so validation is slow beside a sweep

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        data = self.data
        yield "terms", ["implicit", *["date", "session"] * (data.times is not None)]
        yield from super().automatic_settings()
        floats = (data.user_count + data.item_count) * (1 + len(self.settings.terms)) * max(self.settings.factors, 1)
        yield "samples", min(max(KEPT_FLOATS // floats, MIN_SAMPLES), 100)
