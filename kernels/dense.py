"""Top-k of scores that are already in a dense table, on any device."""

import torch
from torch import Tensor

from penchant.kernels.sparse import Sparse


def dense_top_k(scores: Tensor, k: int, history: Sparse, allowed: Tensor | None) -> tuple[Tensor, Tensor]:
    """As `top_k`, with a row of `history` for each row of `scores`, which are overwritten."""
    scores[history.rows, history.indices] = -torch.inf
    if allowed is not None:
        scores[:, ~allowed] = -torch.inf
    scores = torch.nn.functional.pad(scores, (0, max(k - scores.shape[1], 0)), value=-torch.inf)
    # `topk` breaks ties as it likes, so each score's bits, made to sort as integers, are joined to its item.
    bits = (scores + 0.0).view(torch.int32)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)).long() << 32
    items = keys.sub_(torch.arange(scores.shape[1], device=scores.device)).topk(k).indices
    best = scores.gather(1, items)
    return items.int().masked_fill(best == -torch.inf, -1), best
