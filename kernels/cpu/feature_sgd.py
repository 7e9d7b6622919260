"""SGD on the feature model of `penchant.kernels.features`."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor

from penchant.kernels.cpu.item_sets import OpenSets, advance_set, close_set, set_vector
from penchant.kernels.cpu.logistic import exp
from penchant.kernels.cpu.schedule import in_stages, interleaved, user_spans
from penchant.kernels.cpu.simd import Table, Vector, prefetch, zeros
from penchant.kernels.cpu.threads import in_parallel, inline, kernel
from penchant.kernels.features import BIAS, ITEM_SIDE, USER_SIDE, Descent, Entries, Features, Loss, Weights

AHEAD = 6
SHARING_PAYS = 2**18  # examples; on fewer, threads lose more to each other's cache lines than they gain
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


class EntryArrays(NamedTuple):
    indptr: ndarray
    rows: ndarray
    values: ndarray
    kinds: ndarray


def feature_sgd(
    weights: Weights,
    features: Features,
    users: Tensor,
    items: Tensor,
    examples: Tensor,
    targets: Tensor,
    descent: Descent,
    seed: int,
) -> float:
    """One step, in place, for each of `examples`, which number the rows of `features` and `targets`.

    Each user's examples must be adjacent. Returns the sum of the loss, without the penalties.
    """
    rate, factors = descent.learning_rate, weights.user_factors.shape[1]
    strengths = descent.factor_regularization, descent.bias_regularization, descent.feature_regularization
    keep = [1 - rate * strength for strength in strengths]
    item_factor_step = (rate, keep[0]) if descent.learns_item_factors else (0, 1)
    item_bias_step = (rate, keep[1]) if descent.learns_item_biases else (0, 1)
    rates = Rates(*map(float32, (rate, *keep, *item_factor_step, *item_bias_step)))
    tables = [Table(table if table.dim() == 2 else table[:, None]) for table in (*weights, targets)]
    products = np.array([(USER_SIDE, ITEM_SIDE), *features.products])

    def steps(plan: ndarray) -> float:
        scratch = [Table(torch.zeros(features.groups, factors)) for _ in range(2)]
        sets = features.sets and OpenSets.none_open(features.sets, factors)
        entries = _arrays(features.scalar), _arrays(features.latent)
        return _steps(
            *tables, plan, *entries, products, sets, *scratch, int(descent.loss), float32(descent.offset), rates
        )

    columns = users.numpy(), items.numpy(), examples.numpy()
    if features.scalar is features.latent is features.sets is None:
        return in_stages(steps, columns[0], columns[1], columns[1], columns[2], seed)
    threads = 1 if descent.repeatable or len(targets) < SHARING_PAYS else torch.get_num_threads()
    spans = [slice(*span) for span in user_spans(columns[0], threads)]
    return sum(in_parallel(lambda span: steps(np.stack([column[span] for column in columns], 1)), spans))


def _arrays(entries: Entries | None) -> EntryArrays | None:
    return entries and EntryArrays(*(part.numpy() for part in (*entries.rows, entries.values, entries.kinds)))


@inline
def _error(loss: int, z: float32, target: float32) -> tuple[float32, float32]:
    """The loss, and minus its derivative in z."""
    if loss == Loss.SQUARED.value:
        return float32(0.5) * (target - z) * (target - z), target - z
    odds = ONE + exp(-z)
    miss = target - ONE / odds
    if loss == Loss.LOG.value:
        return math.log(odds) + (ONE - target) * max(z, float32(-60)), miss
    return float32(0.5) * miss * miss, miss * (odds - ONE) / odds / odds


@inline
def _entries_of(indptr: ndarray, example: int) -> range:
    return range(np.uint64(indptr[example]), np.uint64(indptr[example + 1]))


@inline
def _latent_products(
    factors: Table, latent: EntryArrays, example: int, products: ndarray, vectors: Table, pulls: Table
) -> float32:
    """Sum each group into `vectors`, which holds the two sides already. `pulls` gets the derivative by each."""
    indptr, rows, values, groups = latent
    for entry in _entries_of(indptr, example):
        vectors[groups[entry]] += values[entry] * factors[rows[entry]]
    total = float32(0)
    for left, right in products:
        total += vectors[left] @ vectors[right]
        pulls[left] += vectors[right]
        pulls[right] += vectors[left]
    return total


@inline
def _reset_groups(user_side: Vector, item_side: Vector, products: ndarray, vectors: Table, pulls: Table) -> None:
    for pair in products:
        for group in pair:
            vectors[group] = pulls[group] = zeros(vectors)
    vectors[USER_SIDE], vectors[ITEM_SIDE] = user_side, item_side


@kernel
def _steps(
    user_factors: Table,
    item_factors: Table,
    user_biases: Table,
    item_biases: Table,
    scalars: Table,
    factors: Table,
    set_factors: Table,
    targets: Table,
    plan: ndarray,
    scalar: EntryArrays | None,
    latent: EntryArrays | None,
    products: ndarray,
    sets: OpenSets | None,
    vectors: Table,
    pulls: Table,
    loss: int,
    offset: float32,
    rates: Rates,
) -> float:
    """Numba compiles away the parts for features that are None, so plain factorisation pays for none of them."""
    total, count = 0.0, len(plan)
    for step in range(count):
        if sets is None:
            n, later = interleaved(step, count), interleaved(step + AHEAD, count)
        else:
            n, later = np.uint64(step), np.uint64(min(step + AHEAD, count - 1))
        prefetch(user_factors, plan[later, 0])
        prefetch(item_factors, plan[later, 1])
        prefetch(item_biases, plan[later, 1])
        prefetch(targets, plan[later, 2])
        u, i, example = plan[n, 0], plan[n, 1], plan[n, 2]

        z = offset + user_biases[u, 0] + item_biases[i, 0]
        if scalar is not None:
            for entry in _entries_of(scalar.indptr, example):
                z += scalar.values[entry] * scalars[scalar.rows[entry], 0]
        user_side, item_side = user_factors[u], item_factors[i]
        if sets is not None:
            for family in range(len(sets.current)):
                user_side += set_vector(set_factors, sets, family, example)
        if latent is None:
            z += user_side @ item_side
            user_pull, item_pull = item_side, user_side
        else:
            _reset_groups(user_side, item_side, products, vectors, pulls)
            z += _latent_products(factors, latent, example, products, vectors, pulls)
            user_pull, item_pull = pulls[USER_SIDE], pulls[ITEM_SIDE]

        cost, error = _error(loss, z, targets[example, 0])
        total += cost
        push = rates.rate * error
        user_biases[u, 0] = rates.keep_bias * user_biases[u, 0] + push
        item_biases[i, 0] = rates.keep_item_bias * item_biases[i, 0] + rates.item_bias_rate * error
        user_factors[u] = rates.keep_factor * user_factors[u] + push * user_pull
        item_factors[i] = rates.keep_item_factor * item_factors[i] + rates.item_factor_rate * error * item_pull
        if sets is not None:
            for family in range(len(sets.current)):
                advance_set(set_factors, sets, family, example, push * user_pull, rates.keep_feature)
        if scalar is not None:
            for entry in _entries_of(scalar.indptr, example):
                row, keep = scalar.rows[entry], rates.keep_bias if scalar.kinds[entry] == BIAS else rates.keep_feature
                scalars[row, 0] = keep * scalars[row, 0] + push * scalar.values[entry]
        if latent is not None:
            for entry in _entries_of(latent.indptr, example):
                row = latent.rows[entry]
                factors[row] = (
                    rates.keep_factor * factors[row] + push * latent.values[entry] * pulls[latent.kinds[entry]]
                )
    if sets is not None:
        for family in range(len(sets.current)):
            close_set(set_factors, sets, family)
    return total
