"""SGD on a sum over a set of rows, in O(factors) for each example.

Every member takes the same step, y ← keep·y + push. So while a set is open its rows stay as they are, and
each is really `decay·row + drift`. Closing the set writes that out. The result equals stepping every row.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, ndarray

from penchant.kernels.cpu.jit import inline
from penchant.kernels.cpu.simd import Table, Vector, claim, prefetch, zeros
from penchant.kernels.features import Sets
from penchant.kernels.memory import new_table

AHEAD = 8
MIN_DECAY = 0.1  # a skipped row is divided by the decay


class OpenSets(NamedTuple):
    """`Sets`, and one thread's open set of each family."""

    indptr: ndarray
    members: ndarray
    strengths: ndarray
    chosen: ndarray
    skipped: ndarray
    current: ndarray
    decay: ndarray
    drift: Table
    total: Table  # the sum of the members' current values

    @classmethod
    def none_open(cls, sets: Sets, factors: int) -> OpenSets:
        families = sets.chosen.shape[1]
        arrays = [part.numpy() for part in (*sets.members, sets.strengths, sets.chosen, sets.skipped)]
        drift, total = (Table(new_table(families, factors)) for _ in range(2))
        # The unused length keeps another thread's small arrays off these cache lines.
        return cls._make([*arrays, np.full(64, -1)[:families], np.ones(64, float32)[:families], drift, total])


@inline
def _size(sets: OpenSets, family: int, example: int) -> float32:
    """The size of an example's set, without the member that it skips."""
    chosen = sets.chosen[example, family]
    if chosen < 0:
        return float32(0)
    return float32(sets.indptr[chosen + 1] - sets.indptr[chosen] - (sets.skipped[example, family] >= 0))


@inline
def prefetch_sets(rows: Table, sets: OpenSets, far: np.uint64, near: np.uint64, next_up: np.uint64) -> None:
    families = len(sets.current)
    prefetch(sets.chosen, np.int64(far) * families)
    prefetch(sets.skipped, np.int64(far) * families)
    for family in range(families):
        prefetch(sets.indptr, max(sets.chosen[near, family], 0))
        prefetch(sets.members, sets.indptr[max(sets.chosen[next_up, family], 0)])
        if sets.skipped[near, family] >= 0:
            claim(rows, sets.skipped[near, family])


@inline
def close_set(rows: Table, sets: OpenSets, family: int) -> None:
    current = sets.current[family]
    if current >= 0:
        decay, drift = sets.decay[family], sets.drift[family]
        last = sets.indptr[current + 1] - 1
        for entry in range(sets.indptr[current], last + 1):
            claim(rows, sets.members[min(entry + AHEAD, last)])
            rows[sets.members[entry]] = decay * rows[sets.members[entry]] + drift
    sets.current[family], sets.decay[family], sets.drift[family] = -1, 1, zeros(rows)


@inline
def _open_set(rows: Table, sets: OpenSets, family: int, chosen: int) -> None:
    close_set(rows, sets, family)
    total, last = zeros(rows), sets.indptr[chosen + 1] - 1
    for entry in range(sets.indptr[chosen], last + 1):
        claim(rows, sets.members[min(entry + AHEAD, last)])
        total += rows[sets.members[entry]]
    sets.current[family], sets.total[family] = chosen, total


@inline
def set_vector(rows: Table, sets: OpenSets, family: int, example: int) -> Vector:
    """|S|^-½ Σ y over the example's set, which is left open."""
    size, chosen, skipped = _size(sets, family, example), sets.chosen[example, family], sets.skipped[example, family]
    if size == 0:
        return zeros(rows)
    if chosen != sets.current[family] or sets.decay[family] < MIN_DECAY:
        _open_set(rows, sets, family, chosen)
    total = sets.total[family]
    if skipped >= 0:
        total -= sets.decay[family] * rows[skipped] + sets.drift[family]
    return sets.strengths[family] / np.sqrt(size) * total


@inline
def advance_set(rows: Table, sets: OpenSets, family: int, example: int, push: Vector, keep: float32) -> None:
    """Step the members that `set_vector` summed, given the step for their sum."""
    size, skipped = _size(sets, family, example), sets.skipped[example, family]
    if size == 0:
        return
    push *= sets.strengths[family] / np.sqrt(size)
    decay, drift = sets.decay[family], sets.drift[family]
    sets.decay[family], sets.drift[family] = keep * decay, keep * drift + push
    sets.total[family] = keep * sets.total[family] + size * push
    if skipped >= 0:  # the skipped member must keep its current value
        unmoved = decay * rows[skipped] + drift
        rows[skipped] = (float32(1) / sets.decay[family]) * (unmoved - sets.drift[family])
        sets.total[family] += (float32(1) - keep) * unmoved
