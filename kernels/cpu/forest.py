"""The sum of many decision trees."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import kernel
from penchant.kernels.cpu.threads import even_spans, in_parallel

TILE = 64  # rows that descend a tree together, so that their loads overlap


def forest(rows: Tensor, features: Tensor, thresholds: Tensor, leaves: Tensor) -> Tensor:
    """Each row's sum of one leaf from each tree. Trees are complete: (trees, 2^depth), with the root at 1.

    From node n a row goes to 2n, or to 2n + 1 if its feature is above the threshold.
    """
    totals = np.zeros(len(rows), np.float32)
    arrays = [part.contiguous().numpy() for part in (rows, features, thresholds, leaves)]
    depth = leaves.shape[1].bit_length() - 1
    spans = even_spans(len(rows), len(leaves))
    in_parallel(lambda span: _descend(*arrays, depth, np.empty(TILE, np.uint64), totals, *span), spans)
    return torch.from_numpy(totals)


@kernel
def _descend(
    rows: ndarray,
    features: ndarray,
    thresholds: ndarray,
    leaves: ndarray,
    depth: int,
    nodes: ndarray,
    totals: ndarray,
    start: int,
    stop: int,
) -> None:
    for first in range(start, stop, TILE):
        tile, sums = rows[first : min(first + TILE, stop)], totals[first:]
        for tree in range(len(leaves)):
            split_features, limits = features[tree], thresholds[tree]
            for n in range(len(tile)):
                nodes[n] = 1
            for _ in range(depth):
                for n in range(np.uint64(len(tile))):
                    node = nodes[n]
                    nodes[n] = node + node + np.uint64(tile[n, np.uint64(split_features[node])] > limits[node])
            for n in range(np.uint64(len(tile))):
                sums[n] += leaves[tree, nodes[n] - np.uint64(leaves.shape[1])]
