"""SGD on the pairwise logistic loss."""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.bfloat16 import as_bfloat16
from penchant.kernels.cpu.jit import kernel
from penchant.kernels.cpu.logistic import exp
from penchant.kernels.cpu.schedule import in_stages, row_at
from penchant.kernels.cpu.simd import Table, claim, prefetch
from penchant.kernels.cpu.threads import even_spans, in_parallel

AHEAD = 6
ONE = np.float32(1)
# Candidates are scored in bfloat16 if their table outgrows a core's cache, and each row is read often enough to pay.
CACHED_FLOATS, READS_THAT_PAY = 2**18, 32


def pairwise_sgd(
    user_factors: Tensor,
    item_factors: Tensor,
    users: Tensor,
    positives: Tensor,
    candidates: Tensor,
    learning_rate: float,
    regularization: tuple[float, float, float],
    seed: int,
) -> float | Tensor:
    """One step, in place, for each triple `(u, i, j)` on

        −ln σ(p_u·q_i − p_u·q_j) + ½ (λ_u ‖p_u‖² + λ_i ‖q_i‖² + λ_j ‖q_j‖²)

    `j` is whichever of the row's `candidates` scores best when the call starts, in a large table to within rounding.
    Each user's triples must be adjacent. Returns the sum of the first term.
    """
    tables = Table(user_factors), Table(item_factors)
    negatives = candidates[:, 0]
    if candidates.shape[1] > 1:
        negatives = torch.empty_like(users)
        is_rounded = item_factors.numel() > CACHED_FLOATS and candidates.numel() > READS_THAT_PAY * len(item_factors)
        scored = tables[0], as_bfloat16(item_factors) if is_rounded else tables[1]
        arrays = users.numpy(), candidates.numpy(), negatives.numpy()
        in_parallel(lambda span: _hardest(*scored, *arrays, *span), even_spans(len(users), candidates.shape[1]))
    rate = np.float32(learning_rate)
    keep = tuple(np.float32(1 - learning_rate * strength) for strength in regularization)
    columns = users.numpy(), positives.numpy(), negatives.numpy()
    return in_stages(lambda triples: _steps(*tables, triples, rate, keep), *columns, True, seed)


@kernel
def _hardest(
    user_factors: Table,
    item_factors: Table,
    users: ndarray,
    candidates: ndarray,
    hardest: ndarray,
    start: int,
    stop: int,
) -> None:
    ahead = 1 + 2 * AHEAD // candidates.shape[1]
    for n in range(start, stop):
        later = min(n + ahead, stop - 1)
        prefetch(user_factors, users[later])
        p, best, choice = user_factors[users[n]], np.float32(-np.inf), candidates[n, 0]
        for column in range(np.uint64(candidates.shape[1])):
            prefetch(item_factors, candidates[later, column])
            score = p @ item_factors[candidates[n, column]]
            choice = candidates[n, column] if score > best else choice
            best = max(best, score)
        hardest[n] = choice


@kernel
def _steps(
    user_factors: Table, item_factors: Table, triples: ndarray, rate: np.float32, keep: tuple[float, float, float]
) -> float:
    """A pipeline to hide latency: one triple is updated, the next gets its sigmoid, a third is scored.

    A score therefore misses the update just before it, which seldom touches the same rows.
    """
    keep_user, keep_positive, keep_negative = keep
    loss, odds, count, margin, push = 0.0, 1.0, len(triples), ONE, ONE
    for step in range(count + 2):
        if step >= 2:
            u, i, j = row_at(triples, step - 2)
            p, positive, negative = user_factors[u], item_factors[i], item_factors[j]
            user_factors[u] = keep_user * p + push * (positive - negative)
            item_factors[i] = keep_positive * positive + push * p
            item_factors[j] = keep_negative * negative - push * p
        if 1 <= step <= count:
            wrong = ONE + exp(-margin)  # 1 / σ(margin)
            push, odds = rate - rate / wrong, odds * wrong  # one logarithm serves many triples
            if odds > 1e200:
                loss, odds = loss + math.log(odds), 1.0
        if step < count:
            u, i, j = row_at(triples, step + AHEAD)
            claim(user_factors, u)
            claim(item_factors, i)
            claim(item_factors, j)
            u, i, j = row_at(triples, step)
            margin = user_factors[u] @ (item_factors[i] - item_factors[j])
    return loss + math.log(odds)
