"""SGD on the feature model of `penchant.kernels.features`."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor

from penchant.kernels.cpu.feature_rows import (
    FeatureRows,
    add_latent,
    locate,
    merge_copies,
    prefetch_entries,
    scalar_sum,
    step_latent,
    step_scalars,
    thread_views,
)
from penchant.kernels.cpu.item_sets import OpenSets, advance_set, close_set, prefetch_sets, set_vector
from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.logistic import exp
from penchant.kernels.cpu.schedule import in_stages, interleaved, row_at, user_spans
from penchant.kernels.cpu.simd import Table, claim, mix, prefetch, zeros
from penchant.kernels.cpu.threads import in_parallel
from penchant.kernels.features import BIAS, ITEM_SIDE, USER_SIDE, Descent, Features, Loss, Weights
from penchant.kernels.memory import new_table

AHEAD, LOCATED_AHEAD = 6, 2
MIN_THREADED = 2**17  # examples; on fewer, threads lose more to each other's cache lines than they gain
ONE = float32(1)


class Rates(NamedTuple):
    """A row becomes `keep · row + rate · pull`."""

    rate: float32
    keep_factor: float32
    keep_bias: float32
    keep_feature: float32
    item_factor_rate: float32
    keep_item_factor: float32
    item_bias_rate: float32
    keep_item_bias: float32

    @classmethod
    def of(cls, descent: Descent) -> Rates:
        rate = descent.learning_rate
        strengths = descent.factor_regularization, descent.bias_regularization, descent.feature_regularization
        keep = [1 - rate * strength for strength in strengths]
        item_factor_step = (rate, keep[0]) if descent.learns_item_factors else (0, 1)
        item_bias_step = (rate, keep[1]) if descent.learns_item_biases else (0, 1)
        return cls._make(map(float32, (rate, *keep, *item_factor_step, *item_bias_step)))


def feature_sgd(
    weights: Weights,
    features: Features,
    users: Tensor,
    items: Tensor,
    examples: Tensor,
    targets: Tensor,
    descent: Descent,
    seed: int,
) -> float | Tensor:
    """One step, in place, for each of `examples`, which number the rows of `features` and `targets`.

    Each user's examples must be adjacent. Returns the sum of the loss, without the penalties.
    """
    own = weights.user_factors, weights.item_factors, weights.user_biases[:, None], weights.item_biases[:, None]
    rates = Rates.of(descent)
    shared = *map(Table, (*own, targets[:, None])), int(descent.loss), float32(descent.offset), rates
    columns = users.numpy(), items.numpy(), examples.numpy()
    if features.scalar is features.latent is features.sets is None:
        return in_stages(lambda plan: _plain_steps(*shared, plan), *columns, False, seed)
    factors, products = weights.user_factors.shape[1], np.array(features.products, np.int64).reshape(-1, 2)
    keep_by_kind = np.array([rates.keep_bias if kind == BIAS else rates.keep_feature for kind in range(2)])

    def steps(plan: ndarray, scalar: FeatureRows | None, latent: FeatureRows | None) -> float:
        scratch = [Table(new_table(features.groups, factors)) for _ in range(2)]
        sets = features.sets and OpenSets.none_open(features.sets, factors)
        return _steps(
            *shared,
            plan,
            scalar,
            latent,
            sets,
            Table(weights.set_factors),
            *scratch,
            products,
            features.groups,
            keep_by_kind,
        )

    threads = 1 if descent.repeatable or len(targets) < MIN_THREADED else torch.get_num_threads()
    spans = [slice(*span) for span in user_spans(columns[0], threads)]
    scalar = thread_views(features.scalar, weights.scalars[:, None], examples, threads)
    latent = thread_views(features.latent, weights.factors, examples, threads)
    losses = in_parallel(
        lambda n: steps(np.stack([column[spans[n]] for column in columns], 1), scalar[n], latent[n]), range(threads)
    )
    merge_copies(scalar)
    merge_copies(latent)
    return sum(losses)


@inline
def _error(loss: int, z: float32, target: float32) -> tuple[float32, float32]:
    """The loss, and minus its derivative in z."""
    if loss == Loss.SQUARED.value:
        return float32(0.5) * (target - z) * (target - z), target - z
    odds = ONE + exp(-z)
    chance = ONE / odds
    miss = target - chance
    if loss == Loss.LOG.value:
        return math.log(odds) + (ONE - target) * max(z, float32(-60)), miss
    return float32(0.5) * miss * miss, miss * chance * (ONE - chance)


@inline
def _position(step: int, count: int, sets: OpenSets | None) -> np.uint64:
    """Which example comes at a step. Two users are interleaved only without sets, as each switch would close a set."""
    return interleaved(step, count) if sets is None else np.uint64(min(step, count - 1))


@inline
def _products(products: ndarray, vectors: Table, pulls: Table) -> float32:
    """The sum of the groups' products. Its derivative by each group is added into `pulls`."""
    pulls[USER_SIDE], pulls[ITEM_SIDE] = vectors[ITEM_SIDE], vectors[USER_SIDE]
    total = vectors[USER_SIDE] @ vectors[ITEM_SIDE]
    for n in range(len(products)):
        left, right = products[n, 0], products[n, 1]
        total += vectors[left] @ vectors[right]
        pulls[left] += vectors[right]
        pulls[right] += vectors[left]
    return total


@inline
def _step_biases(user_biases: Table, u: int, item_biases: Table, i: int, error: float32, rates: Rates) -> None:
    user_biases[u, 0] = rates.keep_bias * user_biases[u, 0] + rates.rate * error
    item_biases[i, 0] = rates.keep_item_bias * item_biases[i, 0] + rates.item_bias_rate * error


@kernel
def _plain_steps(
    user_factors: Table,
    item_factors: Table,
    user_biases: Table,
    item_biases: Table,
    targets: Table,
    loss: int,
    offset: float32,
    rates: Rates,
    plan: ndarray,
) -> float:
    """The steps of a model with no features. Three examples are pipelined, as in `pairwise_sgd`."""
    total, count, z, error = 0.0, len(plan), ONE, ONE
    scored = weighed = (np.uint32(0), np.uint32(0), np.uint32(0))
    for step in range(count + 2):
        if step >= 2:
            u, i, _ = weighed
            _step_biases(user_biases, u, item_biases, i, error, rates)
            push, item_push = rates.rate * error, rates.item_factor_rate * error
            mix(user_factors, u, rates.keep_factor, push, item_factors, i, rates.keep_item_factor, item_push)
        if 1 <= step <= count:
            cost, error = _error(loss, z, targets[scored[2], 0])
            total, weighed = total + cost, scored
        if step < count:
            u, i, example = row_at(plan, step + AHEAD)
            claim(user_factors, u)
            claim(item_factors, i)
            claim(item_biases, i)
            prefetch(targets, example)
            u, i, _ = scored = row_at(plan, step)
            z = offset + user_biases[u, 0] + item_biases[i, 0] + user_factors[u] @ item_factors[i]
    return total


@kernel
def _steps(
    user_factors: Table,
    item_factors: Table,
    user_biases: Table,
    item_biases: Table,
    targets: Table,
    loss: int,
    offset: float32,
    rates: Rates,
    plan: ndarray,
    scalar: FeatureRows | None,
    latent: FeatureRows | None,
    sets: OpenSets | None,
    set_factors: Table,
    vectors: Table,
    pulls: Table,
    products: ndarray,
    groups: int,
    keep_by_kind: ndarray,
) -> float:
    """Numba compiles away the parts for features that are None."""
    total, count = 0.0, len(plan)
    for step in range(-LOCATED_AHEAD if count else 0, count):
        later = _position(step + AHEAD, count, sets)
        claim(user_factors, plan[later, 0])
        claim(item_factors, plan[later, 1])
        claim(item_biases, plan[later, 1])
        prefetch(targets, plan[later, 2])
        far, near = np.uint64(plan[_position(step + 2 * AHEAD, count, sets), 2]), np.uint64(plan[later, 2])
        next_up = np.uint64(plan[_position(step + LOCATED_AHEAD, count, sets), 2])
        if scalar is not None:
            prefetch_entries(scalar, far, near)
            locate(scalar, next_up, step + LOCATED_AHEAD)
        if latent is not None:
            prefetch_entries(latent, far, near)
            locate(latent, next_up, step + LOCATED_AHEAD)
        if step < 0:
            continue

        n = _position(step, count, sets)
        u, i, example = plan[n, 0], plan[n, 1], np.uint64(plan[n, 2])
        z = offset + user_biases[u, 0] + item_biases[i, 0]
        if scalar is not None:
            z += scalar_sum(scalar, example, step)
        user_side, item_side = user_factors[u], item_factors[i]
        if sets is not None:
            prefetch_sets(set_factors, sets, far, near, next_up)
            for family in range(len(sets.current)):
                user_side += set_vector(set_factors, sets, family, example)
        if latent is None:
            z += user_side @ item_side
            user_pull, item_pull = item_side, user_side
        else:
            vectors[USER_SIDE], vectors[ITEM_SIDE] = user_side, item_side
            for group in range(ITEM_SIDE + 1, groups):
                vectors[group] = pulls[group] = zeros(vectors)
            add_latent(latent, example, step, vectors)
            z += _products(products, vectors, pulls)
            user_pull, item_pull = pulls[USER_SIDE], pulls[ITEM_SIDE]

        cost, error = _error(loss, z, targets[example, 0])
        total += cost
        push = rates.rate * error
        _step_biases(user_biases, u, item_biases, i, error, rates)
        user_factors[u] = rates.keep_factor * user_factors[u] + push * user_pull
        item_factors[i] = rates.keep_item_factor * item_factors[i] + rates.item_factor_rate * error * item_pull
        if sets is not None:
            for family in range(len(sets.current)):
                advance_set(set_factors, sets, family, example, push * user_pull, rates.keep_feature)
        if scalar is not None:
            step_scalars(scalar, example, step, push, keep_by_kind)
        if latent is not None:
            step_latent(latent, example, step, push, rates.keep_factor, pulls)
    if sets is not None:
        for family in range(len(sets.current)):
            close_set(set_factors, sets, family)
    return total
