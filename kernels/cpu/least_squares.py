"""Row-wise least squares, by conjugate gradients or by elimination."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.bfloat16 import as_bfloat16
from penchant.kernels.cpu.fours import fits_four, four_dots, four_of, four_sum, four_zeros
from penchant.kernels.cpu.jit import inline, kernel
from penchant.kernels.cpu.simd import Table, Vector, prefetch, width, zeros
from penchant.kernels.cpu.threads import balanced_spans, in_parallel
from penchant.kernels.memory import new_table
from penchant.kernels.sparse import Sparse

AHEAD, TILE = np.uint64(32), 32
CACHED_FLOATS = 2**16  # a row whose gathers are smaller finds them in cache on later passes
# A large table with wide rows is read in bfloat16, if the steps are so few that their error exceeds its rounding.
FEW_STEPS, WIDE, UNCACHED_FLOATS = 3, 32, 2**21
CONVERGED = np.float32(1e-12)  # of the starting residual, squared: about all that float32 resolves


def least_squares(
    solved: Tensor,
    fixed: Tensor,
    pattern: Sparse,
    weights: Tensor,
    targets: Tensor,
    diagonal: Tensor,
    ridge: Tensor,
    steps: int | None,
) -> float | Tensor:
    """Move each row `x` of `solved`, in place, to the minimum of

        Σ_n weights_n (x·y_n)² − 2 targets_n (x·y_n) + Σ_f (diagonal_f + ridge_row) x_f²

    where `n` runs over the row's entries in `pattern` and `y_n` is the row of `fixed` that each names.
    Takes `steps` conjugate-gradient steps from the current `x`, or solves exactly given None.
    Returns the objective summed over the rows.
    """
    indptr, indices = pattern.indptr.numpy(), pattern.indices.numpy()
    is_large = fixed.shape[1] > WIDE and fixed.numel() > UNCACHED_FLOATS
    partners = as_bfloat16(fixed) if is_large and steps is not None and steps <= FEW_STEPS else Table(fixed)
    problem = (Table(solved), partners, indptr, indices, weights.numpy(), targets.numpy())
    prior = Table(diagonal), ridge.numpy()

    def solve(span: tuple[int, int]) -> float:
        if steps is None:
            return _eliminate(*problem, *prior, Table(torch.empty(len(diagonal) + 1, len(diagonal))), *span)
        return _conjugate_gradients(*problem, *prior, steps, Table(new_table(TILE // 4, 4)), *span)

    return sum(in_parallel(solve, balanced_spans(indptr)))


@inline
def _is_cached(fixed: Table, entries: int, is_first_pass: bool) -> bool:
    return not is_first_pass and entries * width(fixed) <= CACHED_FLOATS


@inline
def _four_rows(fixed: Table, indices: ndarray, n: np.uint64, is_cached: bool) -> tuple[Vector, ...]:
    if not is_cached:
        later = min(n + AHEAD, np.uint64(len(indices) - 4))
        for step in range(np.uint64(4)):
            prefetch(fixed, indices[later + step])
    a, b, c, d = indices[n], indices[n + np.uint64(1)], indices[n + np.uint64(2)], indices[n + np.uint64(3)]
    return fixed[a], fixed[b], fixed[c], fixed[d]


@inline
def _curvature(x: Vector, fixed: Table, indices: ndarray, weights: ndarray, start: int, stop: int) -> np.float32:
    """Σ weight (x·y)²"""
    totals, rest = four_zeros(), stop - (stop - start) % 4
    for n in range(np.uint64(start), np.uint64(rest), np.uint64(4)):
        scores = four_dots(x, _four_rows(fixed, indices, n, _is_cached(fixed, stop - start, False)))
        totals += four_of(weights, n) * scores * scores
    total = totals @ (four_zeros() + 1)
    for n in range(np.uint64(rest), np.uint64(stop)):
        score = x @ fixed[indices[n]]
        total += weights[n] * score * score
    return total


@inline
def _pull(
    x: Vector,
    fixed: Table,
    indices: ndarray,
    weights: ndarray,
    targets: ndarray | None,
    start: int,
    stop: int,
    strengths: Table,
) -> tuple[Vector, np.float32]:
    """Σ (target − weight x·y) y, and Σ target x·y.

    For wide rows a tile's products come first and then their sums, as `x` and the total do not both fit in registers.
    """
    total, explained_parts, rest = zeros(fixed), four_zeros(), stop - (stop - start) % 4
    for tile in range(start, rest, TILE):
        first, last = np.uint64(tile), np.uint64(min(tile + TILE, rest))
        for n in range(first, last, np.uint64(4)):
            rows = _four_rows(fixed, indices, n, _is_cached(fixed, stop - start, targets is not None))
            scores, wanted = four_dots(x, rows), four_zeros()
            if targets is not None:
                wanted = four_of(targets, n)
                explained_parts += wanted * scores
            misses = wanted - four_of(weights, n) * scores
            if fits_four(fixed):
                total = four_sum(misses, rows, total)
            else:
                strengths[(n - first) // np.uint64(4)] = misses
        if not fits_four(fixed):
            for n in range(first, last):
                total += strengths[0, n - first] * fixed[indices[n]]
    explained = explained_parts @ (four_zeros() + 1)
    for n in range(np.uint64(rest), np.uint64(stop)):
        y, target = fixed[indices[n]], np.float32(0) if targets is None else targets[n]
        score = x @ y
        explained += target * score
        total += (target - weights[n] * score) * y
    return total, explained


@kernel
def _conjugate_gradients(
    solved: Table,
    fixed: Table,
    indptr: ndarray,
    indices: ndarray,
    weights: ndarray,
    targets: ndarray,
    diagonal: Table,
    ridge: ndarray,
    steps: int,
    scratch: Table,
    first: int,
    last: int,
) -> float:
    objective = 0.0
    for row in range(first, last):
        start, stop = indptr[row], indptr[row + 1]
        if start == stop:
            solved[row] = zeros(solved)
            continue
        x, prior = solved[row], diagonal[0] + ridge[row]
        residual, explained = _pull(x, fixed, indices, weights, targets, start, stop, scratch)
        residual -= prior * x
        objective -= explained + residual @ x
        direction = residual / prior  # the diagonal is a free preconditioner
        size = residual @ direction
        small = CONVERGED * size
        for _ in range(steps - 1):
            if size <= small:
                break
            bent = prior * direction - _pull(direction, fixed, indices, weights, None, start, stop, scratch)[0]
            stride = size / (direction @ bent)
            objective -= stride * size
            x += stride * direction
            residual -= stride * bent
            scaled = residual / prior
            previous, size = size, residual @ scaled
            direction = scaled + size / previous * direction
        if size > small:  # the last step needs no new residual, which saves half a pass
            curvature = _curvature(direction, fixed, indices, weights, start, stop)
            stride = size / (direction @ (prior * direction) + curvature)
            objective -= stride * size
            x += stride * direction
        solved[row] = x
    return objective


@kernel
def _eliminate(
    solved: Table,
    fixed: Table,
    indptr: ndarray,
    indices: ndarray,
    weights: ndarray,
    targets: ndarray,
    diagonal: Table,
    ridge: ndarray,
    system: Table,
    first: int,
    last: int,
) -> float:
    """`system` is scratch: the normal matrix, and the right-hand side as one more row."""
    objective, size = 0.0, width(solved)
    for row in range(first, last):
        solved[row] = zeros(solved)
        if indptr[row] == indptr[row + 1]:
            continue
        for f in range(size):
            system[f] = zeros(system)
            system[f, f] = diagonal[0, f] + ridge[row]
        wanted = zeros(system)
        for n in range(indptr[row], indptr[row + 1]):
            y = fixed[indices[n]]
            wanted += targets[n] * y
            for f in range(size):
                system[f] += weights[n] * fixed[indices[n], f] * y
        system[size] = wanted
        for pivot in range(size):  # positive definite, so no row swaps
            equation, right = system[pivot], system[size, pivot]
            for f in range(pivot + 1, size):
                ratio = system[f, pivot] / system[pivot, pivot]
                system[f] -= ratio * equation
                system[size, f] -= ratio * right
        for f in range(size - 1, -1, -1):
            solved[row, f] = (system[size, f] - system[f] @ solved[row]) / system[f, f]
        objective -= wanted @ solved[row]
    return objective
