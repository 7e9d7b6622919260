"""SGD on the feature model of `penchant.kernels.features`, in waves."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from penchant.kernels.cuda.item_sets import OpenRuns, Runs
from penchant.kernels.cuda.tiles import Block, Pointer, gather, norms, softplus, tile_shape
from penchant.kernels.cuda.waves import Pending, accumulate, apply_steps, propose, propose_scalars
from penchant.kernels.features import BIAS, ITEM_SIDE, USER_SIDE, Descent, Entries, Features, Loss, Weights

WAVES = 32  # wave w takes examples w, w + 32 and so on, which spreads out each user's
SET_ROUNDS, SET_WAVES = 16, 8  # with sets, users come a round at a time, so that later ones see what earlier ones did

_BIAS, _USER_SIDE, _ITEM_SIDE = map(tl.constexpr, (BIAS, USER_SIDE, ITEM_SIDE))
_SQUARED, _LOG = tl.constexpr(int(Loss.SQUARED)), tl.constexpr(int(Loss.LOG))


def feature_sgd(
    weights: Weights,
    features: Features,
    users: Tensor,
    items: Tensor,
    examples: Tensor,
    targets: Tensor,
    descent: Descent,
    seed: int,
) -> Tensor:
    count, losses = len(users), targets.new_zeros(len(users))
    if not count:
        return losses.sum()
    *tables, set_rows = (Pending.on(table, descent.repeatable) for table in weights)
    learnt = True, descent.learns_item_factors, True, descent.learns_item_biases, features.scalar, features.latent
    stepped = [table for table, learns in zip(tables, learnt, strict=True) if learns]
    rounds, waves = (SET_ROUNDS, SET_WAVES) if features.sets else (1, WAVES)
    round_size = triton.cdiv(count, rounds)
    runs = Runs(features.sets, examples, round_size) if features.sets else None

    groups = triton.next_power_of_2(features.groups)
    partners = torch.zeros(groups, groups, device="cpu")
    for left, right in ((USER_SIDE, ITEM_SIDE), *features.products):
        partners[left, right] += 1
        partners[right, left] += 1
    strengths = descent.factor_regularization, descent.bias_regularization, descent.feature_regularization
    rates = [float(descent.learning_rate * each) for each in (1, *strengths)]
    shape = tile_shape(weights.user_factors.shape[1], depth=groups)
    constants = {
        "GROUPS": groups,
        "FAMILIES": runs.sizes.shape[1] if runs else 0,
        "LOSS": int(descent.loss),
        "ITEM_FACTORS": descent.learns_item_factors,
        "ITEM_BIASES": descent.learns_item_biases,
        "maxnreg": 255,  # or the assembler spills a few registers to stay at 128
    }
    batch = users.contiguous(), items.contiguous(), examples.contiguous(), targets, losses
    model = *tables, features.scalar, features.latent, partners.to(targets.device), float(descent.offset)
    grid = (triton.cdiv(round_size, waves * shape["ROWS"]),)

    for number, start in enumerate(range(0, count, round_size)):
        stop, sets = min(start + round_size, count), runs.open(number, set_rows) if runs else None
        for first in range(start, min(start + waves, stop)):
            _wave[grid](*model, sets, *batch, *rates, first, stop, waves, **shape, **constants)
            apply_steps([*stepped, sets.drift] if sets else stepped)
        if runs and sets:
            runs.close(number, sets, rates[3])
    return losses.sum()


@triton.jit
def _error(z: Block, target: Block, LOSS: tl.constexpr) -> tuple[Block, Block, Block]:
    """The loss, minus its derivative in z, and its Gauss-Newton curvature."""
    if LOSS == _SQUARED:
        cost, error, curvature = 0.5 * (target - z) * (target - z), target - z, tl.zeros_like(z) + 1
    else:
        chance = tl.sigmoid(z)
        miss, slope = target - chance, chance * (1 - chance)
        if LOSS == _LOG:
            cost, error, curvature = softplus(z) - target * z, miss, slope
        else:
            cost, error, curvature = 0.5 * miss * miss, miss * slope, slope * slope
    return cost, error, curvature


@triton.jit
def _span(entries: Entries, example: Block, live: Block) -> tuple[Block, Block]:
    return tl.load(entries.rows.indptr + example, live, 0), tl.load(entries.rows.indptr + example + 1, live, 0)


@triton.jit
def _entry(entries: Entries, entry: Block, end: Block) -> tuple[Block, Block, Block, Block]:
    """Whether each example has this entry, and the entry's row, value and kind."""
    has, values = entry < end, entries[1]  # Triton's tuples have a `values` of their own
    row, value = tl.load(entries.rows.indices + entry, has, 0), tl.load(values + entry, has, 0)
    return has, row, value, tl.load(entries.kinds + entry, has, 0).to(tl.int32)


@triton.jit
def _membership(sets: OpenRuns, slot: Block, live: Block) -> tuple[Block, Block, Block, Block]:
    """Whether each example has a set of this family, its run, the member that it skips and the set's size."""
    size = tl.load(sets.sizes + slot, live, 0)
    has = size > 0
    return has, tl.load(sets.run_of + slot, has, 0), tl.load(sets.skipped + slot, has, -1), size


@triton.jit
def _of_group(vectors: Block, chosen: Block) -> Block:
    """(rows, groups, columns) and (rows or 1, groups) → (rows, columns)"""
    return tl.sum(vectors * chosen.to(tl.float32)[:, :, None], 1)


@triton.jit(do_not_specialize=["first", "stop", "waves"])
def _wave(
    user_factors: Pending,
    item_factors: Pending,
    user_biases: Pending,
    item_biases: Pending,
    scalars: Pending,
    factors: Pending,
    scalar_features: Entries,
    latent_features: Entries,
    partners: Pointer,
    offset: float,
    sets: OpenRuns,
    users: Pointer,
    items: Pointer,
    examples: Pointer,
    targets: Pointer,
    losses: Pointer,
    rate: float,
    factor_decay: float,
    bias_decay: float,
    feature_decay: float,
    first: int,
    stop: int,
    waves: int,
    FACTORS: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
    GROUPS: tl.constexpr,
    FAMILIES: tl.constexpr,
    LOSS: tl.constexpr,
    ITEM_FACTORS: tl.constexpr,
    ITEM_BIASES: tl.constexpr,
) -> None:
    """`reach` is the sum, over an example's rows, of the norm of z's derivative by the row."""
    n = first + (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64) * waves
    live = n < stop
    u, i, example = tl.load(users + n, live, 0), tl.load(items + n, live, 0), tl.load(examples + n, live, 0)
    p, q = gather(user_factors.table, u, live, FACTORS, COLUMNS), gather(item_factors.table, i, live, FACTORS, COLUMNS)
    a, b = tl.load(user_biases.table + u, live, 0), tl.load(item_biases.table + i, live, 0)
    z, reach = offset + a + b, tl.zeros_like(a) + 2

    if scalar_features is not None:
        entry, end = _span(scalar_features, example, live)
        while tl.max(end - entry) > 0:
            has, row, value, kind = _entry(scalar_features, entry, end)
            z += value * tl.load(scalars.table + row, has, 0)
            reach += tl.abs(value)
            entry += 1
    user_side, user_mass = p, tl.zeros_like(a) + 1
    for family in tl.static_range(FAMILIES):
        has, run, own, size = _membership(sets, n * FAMILIES + family, live)
        total = gather(sets.totals, run, has, FACTORS, COLUMNS) - gather(
            sets.rows.table, own, own >= 0, FACTORS, COLUMNS
        )
        total += size[:, None] * gather(sets.drift.table, run, has, FACTORS, COLUMNS)
        user_side += (tl.load(sets.strengths + family) / tl.sqrt(tl.maximum(size, 1)))[:, None] * total
        user_mass += tl.where(has, tl.load(sets.strengths + family), 0)
    if latent_features is None:
        user_pull, item_pull = q, user_side
        z += tl.sum(user_side * q, 1)
    else:
        group = tl.arange(0, GROUPS)[None, :]
        vectors = tl.where((group == _USER_SIDE)[:, :, None], user_side[:, None, :], 0)
        vectors += tl.where((group == _ITEM_SIDE)[:, :, None], q[:, None, :], 0)
        mass = tl.zeros((ROWS, GROUPS), tl.float32)
        entry, end = _span(latent_features, example, live)
        while tl.max(end - entry) > 0:
            has, row, value, kind = _entry(latent_features, entry, end)
            share = tl.where(kind[:, None] == group, value[:, None], 0)
            vectors += share[:, :, None] * gather(factors.table, row, has, FACTORS, COLUMNS)[:, None, :]
            mass += tl.abs(share)
            entry += 1
        pulls = tl.zeros_like(vectors)
        for each in tl.static_range(GROUPS):
            pulls += (
                tl.load(partners + each * GROUPS + group)[:, :, None] * _of_group(vectors, group == each)[:, None, :]
            )
        z += 0.5 * tl.sum(tl.sum(vectors * pulls, 2), 1)
        reach += tl.sum(mass * tl.sqrt(tl.sum(pulls * pulls, 2)), 1)
        user_pull, item_pull = _of_group(pulls, group == _USER_SIDE), _of_group(pulls, group == _ITEM_SIDE)
    user_norm, item_norm = norms(user_pull), norms(item_pull)

    cost, error, curvature = _error(z, tl.load(targets + example, live, 0), LOSS)
    tl.store(losses + n, cost, live)
    push, bend = rate * error, rate * curvature * (reach + user_mass * user_norm + item_norm)
    user_push = push[:, None] * user_pull
    propose(user_factors, u, live, user_push - factor_decay * p, bend * user_norm + factor_decay, FACTORS)
    propose_scalars(user_biases, u, live, push - bias_decay * a, bend + bias_decay)
    if ITEM_FACTORS:
        item_step = push[:, None] * item_pull - factor_decay * q
        propose(item_factors, i, live, item_step, bend * item_norm + factor_decay, FACTORS)
    if ITEM_BIASES:
        propose_scalars(item_biases, i, live, push - bias_decay * b, bend + bias_decay)
    for family in tl.static_range(FAMILIES):
        has, run, own, size = _membership(sets, n * FAMILIES + family, live)
        strength = tl.load(sets.strengths + family)
        member_step = (strength / tl.sqrt(tl.maximum(size, 1)))[:, None] * user_push
        propose(sets.drift, run, has, member_step, bend * user_norm * strength, FACTORS)
        accumulate(sets.stiffness + run, bend * user_norm * strength, has)
        undone = feature_decay * gather(sets.rows.table, own, own >= 0, FACTORS, COLUMNS) - member_step
        propose(sets.rows, own, own >= 0, undone, tl.zeros_like(a), FACTORS)
    if scalar_features is not None:
        entry, end = _span(scalar_features, example, live)
        while tl.max(end - entry) > 0:
            has, row, value, kind = _entry(scalar_features, entry, end)
            decay = tl.where(kind == _BIAS, bias_decay, feature_decay)
            scalar_step = push * value - decay * tl.load(scalars.table + row, has, 0)
            propose_scalars(scalars, row, has, scalar_step, bend * tl.abs(value) + decay)
            entry += 1
    if latent_features is not None:
        entry, end = _span(latent_features, example, live)
        while tl.max(end - entry) > 0:
            has, row, value, kind = _entry(latent_features, entry, end)
            pull = value[:, None] * _of_group(pulls, kind[:, None] == group)
            step = push[:, None] * pull - factor_decay * gather(factors.table, row, has, FACTORS, COLUMNS)
            propose(factors, row, has, step, bend * norms(pull) + factor_decay, FACTORS)
            entry += 1
