"""SGD on the feature model of `penchant.kernels.features`, in waves."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from penchant.kernels.cuda.item_sets import Runs
from penchant.kernels.cuda.tiles import Block, Pointer, gather, norms, softplus, tile_shape
from penchant.kernels.cuda.waves import Pending, propose, propose_scalars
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
    shape = tile_shape(weights.user_factors.shape[1], triton.cdiv(round_size, waves), depth=groups)
    constants = {
        "GROUPS": groups,
        "FAMILIES": runs.sizes.shape[1] if runs else 0,
        "LOSS": int(descent.loss),
        "ITEM_FACTORS": descent.learns_item_factors,
        "ITEM_BIASES": descent.learns_item_biases,
    }
    fixed = (
        *(part for table in tables for part in table),
        *_parts(features.scalar),
        *_parts(features.latent),
        partners.to(targets.device),
        users.contiguous(),
        items.contiguous(),
        examples.contiguous(),
        targets,
        losses,
        float(descent.offset),
        *rates,
    )
    grid = (triton.cdiv(round_size, waves * shape["ROWS"]),)

    for number, start in enumerate(range(0, count, round_size)):
        stop = min(start + round_size, count)
        sets: tuple[Any, ...] = (None,) * 12
        if runs:
            totals, drift = runs.open(number, set_rows)
            sets = (
                *set_rows,
                *drift,
                totals,
                runs.run_of,
                runs.skipped,
                runs.sizes,
                runs.strengths,
                runs.first_runs[number],
            )
            stiffness = torch.zeros_like(drift.stiffness)
        for first in range(start, min(start + waves, stop)):
            _wave[grid](*fixed, *sets, first, stop, waves, **shape, **constants)
            for table in stepped:
                table.apply()
            if runs:
                stiffness += drift.stiffness
                drift.apply()
        if runs:
            runs.close(number, set_rows, drift.table, drift.as_float(stiffness), rates[3])
    return losses.sum()


def _parts(entries: Entries | None) -> tuple[Tensor | None, ...]:
    return (*entries.rows, entries.values, entries.kinds) if entries else (None,) * 4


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
def _span(indptr: Pointer, example: Block, live: Block) -> tuple[Block, Block]:
    return tl.load(indptr + example, live, 0), tl.load(indptr + example + 1, live, 0)


@triton.jit
def _entry(
    rows: Pointer, values: Pointer, kinds: Pointer, entry: Block, end: Block
) -> tuple[Block, Block, Block, Block]:
    has = entry < end
    return (
        has,
        tl.load(rows + entry, has, 0),
        tl.load(values + entry, has, 0),
        tl.load(kinds + entry, has, 0).to(tl.int32),
    )


@triton.jit
def _membership(
    run_of: Pointer, skipped: Pointer, sizes: Pointer, first_run: int, slot: Block, live: Block
) -> tuple[Block, Block, Block, Block]:
    size = tl.load(sizes + slot, live, 0)
    has = size > 0
    return has, tl.load(run_of + slot, has, 0) - first_run, tl.load(skipped + slot, has, -1), size


@triton.jit
def _of_group(vectors: Block, chosen: Block) -> Block:
    """(rows, groups, columns) and (rows or 1, groups) → (rows, columns)"""
    return tl.sum(vectors * chosen.to(tl.float32)[:, :, None], 1)


@triton.jit(do_not_specialize=["first_run", "first", "stop"])
def _wave(
    user_factors: Pointer,
    user_steps: Pointer,
    user_stiffness: Pointer,
    item_factors: Pointer,
    item_steps: Pointer,
    item_stiffness: Pointer,
    user_biases: Pointer,
    user_bias_steps: Pointer,
    user_bias_stiffness: Pointer,
    item_biases: Pointer,
    item_bias_steps: Pointer,
    item_bias_stiffness: Pointer,
    scalars: Pointer,
    scalar_steps: Pointer,
    scalar_stiffness: Pointer,
    factors: Pointer,
    factor_steps: Pointer,
    factor_stiffness: Pointer,
    scalar_indptr: Pointer,
    scalar_rows: Pointer,
    scalar_values: Pointer,
    scalar_kinds: Pointer,
    latent_indptr: Pointer,
    latent_rows: Pointer,
    latent_values: Pointer,
    latent_kinds: Pointer,
    partners: Pointer,
    users: Pointer,
    items: Pointer,
    examples: Pointer,
    targets: Pointer,
    losses: Pointer,
    offset: float,
    rate: float,
    factor_decay: float,
    bias_decay: float,
    feature_decay: float,
    set_factors: Pointer,
    set_steps: Pointer,
    set_stiffness: Pointer,
    drifts: Pointer,
    drift_steps: Pointer,
    drift_stiffness: Pointer,
    totals: Pointer,
    run_of: Pointer,
    skipped: Pointer,
    sizes: Pointer,
    strengths: Pointer,
    first_run: int,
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
    p, q = gather(user_factors, u, live, FACTORS, COLUMNS), gather(item_factors, i, live, FACTORS, COLUMNS)
    a, b = tl.load(user_biases + u, live, 0), tl.load(item_biases + i, live, 0)
    z, reach = offset + a + b, tl.zeros_like(a) + 2

    if scalar_indptr is not None:
        entry, end = _span(scalar_indptr, example, live)
        while tl.max(end - entry) > 0:
            has, row, value, kind = _entry(scalar_rows, scalar_values, scalar_kinds, entry, end)
            z += value * tl.load(scalars + row, has, 0)
            reach += tl.abs(value)
            entry += 1
    user_side, user_mass = p, tl.zeros_like(a) + 1
    for family in tl.static_range(FAMILIES):
        has, run, own, size = _membership(run_of, skipped, sizes, first_run, n * FAMILIES + family, live)
        total = gather(totals, run, has, FACTORS, COLUMNS) - gather(set_factors, own, own >= 0, FACTORS, COLUMNS)
        total += size[:, None] * gather(drifts, run, has, FACTORS, COLUMNS)
        user_side += (tl.load(strengths + family) / tl.sqrt(tl.maximum(size, 1)))[:, None] * total
        user_mass += tl.where(has, tl.load(strengths + family), 0)
    if latent_indptr is None:
        user_pull, item_pull = q, user_side
        z += tl.sum(user_side * q, 1)
    else:
        group = tl.arange(0, GROUPS)[None, :]
        vectors = tl.where((group == _USER_SIDE)[:, :, None], user_side[:, None, :], 0)
        vectors += tl.where((group == _ITEM_SIDE)[:, :, None], q[:, None, :], 0)
        mass = tl.zeros((ROWS, GROUPS), tl.float32)
        entry, end = _span(latent_indptr, example, live)
        while tl.max(end - entry) > 0:
            has, row, value, kind = _entry(latent_rows, latent_values, latent_kinds, entry, end)
            share = tl.where(kind[:, None] == group, value[:, None], 0)
            vectors += share[:, :, None] * gather(factors, row, has, FACTORS, COLUMNS)[:, None, :]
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
    propose(
        user_steps,
        user_stiffness,
        u,
        live,
        user_push - factor_decay * p,
        bend * user_norm + factor_decay,
        FACTORS,
        COLUMNS,
    )
    propose_scalars(user_bias_steps, user_bias_stiffness, u, live, push - bias_decay * a, bend + bias_decay)
    if ITEM_FACTORS:
        item_step = push[:, None] * item_pull - factor_decay * q
        propose(item_steps, item_stiffness, i, live, item_step, bend * item_norm + factor_decay, FACTORS, COLUMNS)
    if ITEM_BIASES:
        propose_scalars(item_bias_steps, item_bias_stiffness, i, live, push - bias_decay * b, bend + bias_decay)
    for family in tl.static_range(FAMILIES):
        has, run, own, size = _membership(run_of, skipped, sizes, first_run, n * FAMILIES + family, live)
        strength = tl.load(strengths + family)
        member_step = (strength / tl.sqrt(tl.maximum(size, 1)))[:, None] * user_push
        propose(drift_steps, drift_stiffness, run, has, member_step, bend * user_norm * strength, FACTORS, COLUMNS)
        undone = feature_decay * gather(set_factors, own, own >= 0, FACTORS, COLUMNS) - member_step
        propose(set_steps, set_stiffness, own, own >= 0, undone, tl.zeros_like(a), FACTORS, COLUMNS)
    if scalar_indptr is not None:
        entry, end = _span(scalar_indptr, example, live)
        while tl.max(end - entry) > 0:
            has, row, value, kind = _entry(scalar_rows, scalar_values, scalar_kinds, entry, end)
            decay = tl.where(kind == _BIAS, bias_decay, feature_decay)
            scalar_step = push * value - decay * tl.load(scalars + row, has, 0)
            propose_scalars(scalar_steps, scalar_stiffness, row, has, scalar_step, bend * tl.abs(value) + decay)
            entry += 1
    if latent_indptr is not None:
        entry, end = _span(latent_indptr, example, live)
        while tl.max(end - entry) > 0:
            has, row, value, kind = _entry(latent_rows, latent_values, latent_kinds, entry, end)
            pull = value[:, None] * _of_group(pulls, kind[:, None] == group)
            step = push[:, None] * pull - factor_decay * gather(factors, row, has, FACTORS, COLUMNS)
            propose(factor_steps, factor_stiffness, row, has, step, bend * norms(pull) + factor_decay, FACTORS, COLUMNS)
            entry += 1
