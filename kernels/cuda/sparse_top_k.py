"""Top-k of a product of sparse matrices, through a dense block of users at a time."""

import torch
from torch import Tensor

from penchant.kernels import Sparse
from penchant.kernels.dense import dense_top_k

BLOCK_FLOATS = 2**25


def sparse_top_k(
    positives: Sparse,
    votes: Sparse,
    weights: Tensor,
    k: int,
    seen: Sparse,
    users: Tensor,
    allowed: Tensor | None = None,
    positive_weights: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    items, lists = len(votes.indptr) - 1, []
    for block in users.split(max(BLOCK_FLOATS // items, 1)):
        histories, entries = positives.take(block)
        history_weights = None if positive_weights is None else positive_weights[entries]
        scores = histories.times_sparse(votes, weights, items, history_weights)
        lists.append(dense_top_k(scores, k, seen.take(block)[0], allowed))
    return torch.cat([best for best, _ in lists]), torch.cat([scores for _, scores in lists])
