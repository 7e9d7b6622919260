"""Large tensors, allocated and filled without waste."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

CACHED_ELEMENTS = 2**18


def new_table(rows: int, columns: int) -> Tensor:
    """Zeros that start on a cache line. NumPy asks for huge pages, which speed up gathers; torch does not."""
    memory = np.zeros(rows * columns + 32, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return torch.from_numpy(memory[start : start + rows * columns].reshape(rows, columns))


def in_pieces(function: Callable[[Tensor], Tensor], source: Tensor, out: Tensor | None = None) -> Tensor:
    """A function of each row that keeps its shape, applied so that its temporaries stay small and in cache."""
    if out is None:
        out = new_table(len(source), source[:1].numel()).view_as(source)
    rows = max(CACHED_ELEMENTS // max(source[:1].numel(), 1), 1)
    for piece, result in zip(source.split(rows), out.split(rows), strict=True):
        result.copy_(function(piece))
    return out
