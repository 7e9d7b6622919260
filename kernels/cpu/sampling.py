"""Negative sampling, by rejection from an alias table."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.random import below, fraction, random_bits, random_word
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
    triples = [scratch(offsets[-1] * width, np.int32) for width in (1, 1, candidates)]
    mass = np.ones(items, np.float32) if weights is None else weights.numpy()
    shared = None if weights is None else _alias_table(mass)
    total = float(mass.sum(dtype=np.float64))
    data = *(part.numpy() for part in (*positives, *seen, users)), offsets
    out = *triples, candidates

    def sample(span: tuple[int, int]) -> None:
        taken, (start, stop) = np.zeros(items, np.bool_), span
        while (crowded := _sample(*data, shared, mass, CROWDED * total, taken, seed, *out, start, stop)) < stop:
            own = _alias_table(mass * ~taken)
            _sample(*data, own, mass, np.inf, taken, seed, *out, crowded, crowded + 1)
            start = crowded + 1

    in_parallel(sample, balanced_spans(offsets * candidates))
    return torch.from_numpy(triples[0]), torch.from_numpy(triples[1]), torch.from_numpy(triples[2]).view(-1, candidates)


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
def _draw(stream: np.uint64, counter: int, table: tuple[ndarray, ndarray] | None, items: int) -> np.uint64:
    if table is None:
        return below(np.uint64(random_word(stream, counter)) << np.uint64(32), np.uint32(items))
    stay, alias = table
    bits = random_bits(stream, counter)
    column = below(bits, items)
    return column if fraction(bits) < stay[column] else np.uint64(alias[column])


@inline
def _shuffle(source: ndarray, target: ndarray, stream: np.uint64) -> None:
    """Fisher-Yates, inside out."""
    for n in range(np.uint64(len(source))):
        swapped = below(random_bits(stream, np.int64(n)), n + np.uint64(1))
        target[n] = target[swapped]
        target[swapped] = source[n]


@inline
def _draw_unseen(items: ndarray, table: tuple[ndarray, ndarray] | None, taken: ndarray, stream: np.uint64) -> None:
    """All are drawn first, in a loop that vectorises. The few that are taken are then drawn again."""
    for n in range(np.uint64(len(items))):
        items[n] = _draw(stream, np.int64(n), table, len(taken))
    draws = len(items)
    for n in range(np.uint64(len(items))):
        while taken[np.uint32(items[n])]:
            items[n] = _draw(stream, draws, table, len(taken))
            draws += 1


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
    candidates: int,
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
        stream, first, last = random_bits(seed, user), offsets[position], offsets[position + 1]
        out_users[first:last] = user
        _shuffle(positive_items[positive_indptr[user] : positive_indptr[user + 1]], positives[first:last], ~stream)
        _draw_unseen(negatives[first * candidates : last * candidates], table, taken, stream)
        for item in history:
            taken[np.uint64(item)] = False
    return stop
