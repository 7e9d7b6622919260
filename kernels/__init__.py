"""The primitives that all models share: tensors in, tensors out."""

import numpy as np
import torch

from penchant.kernels.cpu.grouping import group_by
from penchant.kernels.cpu.least_squares import least_squares
from penchant.kernels.cpu.pairwise_sgd import pairwise_sgd
from penchant.kernels.cpu.sampling import sample_triples
from penchant.kernels.cpu.threads import in_parallel
from penchant.kernels.cpu.top_k import Catalogue, catalogue, top_k
from penchant.kernels.sparse import Sparse

__all__ = [
    "Catalogue",
    "Sparse",
    "catalogue",
    "group_by",
    "in_parallel",
    "least_squares",
    "new_table",
    "pairwise_sgd",
    "sample_triples",
    "top_k",
]


def new_table(rows: int, columns: int) -> torch.Tensor:
    """Zeros that start on a cache line. NumPy asks for huge pages, which speed up gathers; torch does not."""
    memory = np.zeros(rows * columns + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return torch.from_numpy(memory[start : start + rows * columns].reshape(rows, columns))
