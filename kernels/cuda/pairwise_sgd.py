"""SGD on the pairwise logistic loss, in waves."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from penchant.kernels.cuda.tiles import Pointer, gather, norms, softplus, tile_shape
from penchant.kernels.cuda.waves import Pending, apply_steps, propose

WAVES = 32  # wave w takes triples w, w + 32 and so on, which spreads out each user's


def pairwise_sgd(
    user_factors: Tensor,
    item_factors: Tensor,
    users: Tensor,
    positives: Tensor,
    candidates: Tensor,
    learning_rate: float,
    regularization: tuple[float, float, float],
    seed: int,
) -> Tensor:
    repeatable = torch.are_deterministic_algorithms_enabled()
    tables = Pending.on(user_factors, repeatable), Pending.on(item_factors, repeatable)
    count, losses = len(users), user_factors.new_zeros(len(users))
    wave_size = triton.cdiv(count, WAVES)
    shape = tile_shape(user_factors.shape[1], depth=2)
    triples = users.contiguous(), positives.contiguous(), candidates.contiguous()
    rates = [float(learning_rate * each) for each in (1, *regularization)]
    for wave in range(min(WAVES, count)):
        _wave[(triton.cdiv(wave_size, shape["ROWS"]),)](
            *tables, *triples, losses, count, wave, WAVES, candidates.shape[1], *rates, **shape
        )
        apply_steps(tables)
    return losses.sum()


@triton.jit(do_not_specialize=["count", "wave", "waves", "candidate_count"])
def _wave(
    user_factors: Pending,
    item_factors: Pending,
    users: Pointer,
    positives: Pointer,
    candidates: Pointer,
    losses: Pointer,
    count: int,
    wave: int,
    waves: int,
    candidate_count: int,
    rate: float,
    user_decay: float,
    positive_decay: float,
    negative_decay: float,
    FACTORS: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    n = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64) * waves + wave
    live = n < count
    u, i = tl.load(users + n, live, 0), tl.load(positives + n, live, 0)
    j = tl.load(candidates + n * candidate_count, live, 0)
    p = gather(user_factors.table, u, live, FACTORS, COLUMNS)
    positive = gather(item_factors.table, i, live, FACTORS, COLUMNS)
    other = gather(item_factors.table, j, live, FACTORS, COLUMNS)
    best = tl.sum(p * other, 1)
    for column in range(1, candidate_count):
        rival = tl.load(candidates + n * candidate_count + column, live, 0)
        vectors = gather(item_factors.table, rival, live, FACTORS, COLUMNS)
        score = tl.sum(p * vectors, 1)
        harder = score > best
        j, best = tl.where(harder, rival, j), tl.where(harder, score, best)
        other = tl.where(harder[:, None], vectors, other)

    gap = positive - other
    margin = tl.sum(p * gap, 1)
    tl.store(losses + n, softplus(-margin), live)
    wrong = tl.sigmoid(-margin)
    push, user_norm, gap_norm = (rate * wrong)[:, None], norms(p), norms(gap)
    bend = rate * wrong * (1 - wrong) * (gap_norm + 2 * user_norm)
    propose(user_factors, u, live, push * gap - user_decay * p, bend * gap_norm + user_decay, FACTORS)
    propose(item_factors, i, live, push * p - positive_decay * positive, bend * user_norm + positive_decay, FACTORS)
    propose(item_factors, j, live, -push * p - negative_decay * other, bend * user_norm + negative_decay, FACTORS)
