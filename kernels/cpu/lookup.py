"""Finding entries of a sparse matrix."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.threads import even_spans, in_parallel, inline, kernel
from penchant.kernels.sparse import Sparse


def find(matrix: Sparse, rows: Tensor, columns: Tensor) -> Tensor:
    """The entry at each (row, column), or −1: (n,), (n,) or (n, k) → as `columns`. Rows must be sorted within."""
    wanted = np.ascontiguousarray(columns.numpy() if columns.dim() == 2 else columns.numpy()[:, None], np.int32)
    entries = np.empty(wanted.shape, np.int64)
    arrays = (
        matrix.indptr.numpy(),
        matrix.indices.numpy(),
        np.ascontiguousarray(rows.numpy(), np.int32),
        wanted,
        entries,
    )
    in_parallel(lambda span: _find(*arrays, *span), even_spans(len(rows), wanted.shape[1]))
    return torch.from_numpy(entries).view(columns.shape)


@inline
def position_in(ordered: ndarray, wanted: int) -> int:
    """A binary search with no branch to mispredict. −1 if absent."""
    low, size = np.uint64(0), np.uint64(len(ordered))
    while size > 1:
        half = size >> np.uint64(1)
        low += half * np.uint64(ordered[low + half] <= wanted)
        size -= half
    return int(np.int64(low)) if size > 0 and ordered[low] == wanted else -1


@kernel
def _find(
    indptr: ndarray, indices: ndarray, rows: ndarray, wanted: ndarray, entries: ndarray, start: int, stop: int
) -> None:
    for n in range(start, stop):
        first = indptr[rows[n]]
        row = indices[first : indptr[rows[n] + 1]]
        for column in range(wanted.shape[1]):
            position = position_in(row, wanted[n, column])
            entries[n, column] = first + position if position >= 0 else -1
