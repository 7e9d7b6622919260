"""Negative sampling, by rejection from an alias table."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.random import below, fraction, random_bits
from penchant.kernels.cpu.threads import balanced_spans, in_parallel
from penchant.kernels.memory import scratch
from penchant.kernels.sparse import Sparse

CROWDED = 0.9  # a user who has seen this share of the weight gets their own table, as rejection would take too long


def sample_triples(
    positives: Sparse, seen: Sparse, users: Tensor, weights: Tensor | None, items: int, candidates: int, seed: int
) -> tuple[Tensor, Tensor, Tensor]:
    """One triple for each positive of each of `users`, shuffled within the user: (users, positives, negatives).

    Negatives are drawn among the items that the user has not seen, in proportion to `weights`, or
    uniformly given None. Every user must have such an item.
    """
    offsets = positives.offsets(users).numpy()
    triples = [scratch(shape, np.int32) for shape in (offsets[-1], offsets[-1], (offsets[-1], candidates))]
    mass = np.ones(items, np.float32) if weights is None else weights.numpy()
    shared = None if weights is None else _alias_table(mass)
    total = float(mass.sum(dtype=np.float64))
    data = *(part.numpy() for part in (*positives, *seen, users)), offsets

    def sample(span: tuple[int, int]) -> None:
        taken, (start, stop) = np.zeros(items, np.bool_), span
        while (crowded := _sample(*data, shared, mass, CROWDED * total, taken, seed, *triples, start, stop)) < stop:
            own = _alias_table(mass * ~taken)
            _sample(*data, own, mass, np.inf, taken, seed, *triples, crowded, crowded + 1)
            start = crowded + 1

    in_parallel(sample, balanced_spans(offsets * candidates))
    return torch.from_numpy(triples[0]), torch.from_numpy(triples[1]), torch.from_numpy(triples[2])


def _alias_table(mass: ndarray) -> tuple[ndarray, ndarray]:
    """Walker's method: pick a column, keep it with chance `stay`, or else take its `alias`."""
    heights = mass.astype(np.float64) * (len(mass) / mass.sum(dtype=np.float64))
    alias = np.full(len(mass), mass.argmax(), np.int32)
    _level(heights, alias)
    return heights.astype(np.float32), alias


@kernel
def _level(heights: ndarray, alias: ndarray) -> None:
    tall = 0
    for column in range(len(heights)):
        short = column
        while short <= column and heights[short] < 1:
            while tall < len(heights) and heights[tall] < 1:
                tall += 1
            if tall == len(heights):
                return
            alias[short] = tall
            heights[tall] -= 1 - heights[short]
            short = tall  # topping up may leave a column that the sweep has passed short in its turn


@inline
def _draw(bits: np.uint64, table: tuple[ndarray, ndarray] | None, items: int) -> np.uint64:
    column = below(bits, items)
    if table is None:
        return column
    stay, alias = table
    return column if fraction(bits) < stay[column] else np.uint64(alias[column])


@kernel
def _sample(
    positive_indptr: ndarray,
    positive_items: ndarray,
    seen_indptr: ndarray,
    seen: ndarray,
    users: ndarray,
    offsets: ndarray,
    table: tuple[ndarray, ndarray] | None,
    mass: ndarray,
    mass_limit: float,
    taken: ndarray,
    seed: int,
    out_users: ndarray,
    positives: ndarray,
    negatives: ndarray,
    start: int,
    stop: int,
) -> int:
    """Returns where it stopped: at `stop`, or at a crowded user, whose items are left marked in `taken`."""
    for position in range(start, stop):
        user = users[position]
        history, seen_mass = seen[seen_indptr[user] : seen_indptr[user + 1]], 0.0
        for item in history:
            taken[np.uint64(item)] = True
            seen_mass += 1 if table is None else mass[item]
        if seen_mass > mass_limit:
            return position
        stream, draws, n = random_bits(seed, user), 0, np.uint64(offsets[position])
        first = n
        for positive in positive_items[positive_indptr[user] : positive_indptr[user + 1]]:
            swapped = first + below(random_bits(~stream, draws), n - first + np.uint64(1))  # Fisher-Yates, inside out
            out_users[n], positives[n] = user, positives[swapped]
            positives[swapped] = positive
            column = 0
            while column < negatives.shape[1]:
                item = _draw(random_bits(stream, draws), table, len(taken))
                negatives[n, np.uint64(column)] = item
                draws += 1
                column += not taken[item]
            n += np.uint64(1)
        for item in history:
            taken[np.uint64(item)] = False
    return stop
