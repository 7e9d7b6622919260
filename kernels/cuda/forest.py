"""The sum of many decision trees, with every tree of a block of rows descended at once."""

import torch
from torch import Tensor

BLOCK_NODES = 2**24


def forest(rows: Tensor, features: Tensor, thresholds: Tensor, leaves: Tensor) -> Tensor:
    trees, totals = torch.arange(len(leaves), device=rows.device), []
    for block in rows.split(BLOCK_NODES // max(len(leaves), 1)):
        nodes = trees.new_ones(len(block), len(leaves))
        for _ in range(leaves.shape[1].bit_length() - 1):
            nodes = 2 * nodes + (block.gather(1, features[trees, nodes].long()) > thresholds[trees, nodes])
        totals.append(leaves[trees, nodes - leaves.shape[1]].sum(1))
    return torch.cat(totals)
