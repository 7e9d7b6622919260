"""Finding entries of a sparse matrix."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import kernel
from penchant.kernels.cpu.threads import even_spans, in_parallel
from penchant.kernels.sparse import Sparse


def find(matrix: Sparse, rows: Tensor, columns: Tensor) -> Tensor:
    """The position of the entry at each (row, column), or −1 where the matrix has none.

    `rows` is (n,). `columns` is (n,) or (n, k), and the result has its shape. Each row's columns must be sorted.
    """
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


@kernel
def _find(
    indptr: ndarray, indices: ndarray, rows: ndarray, wanted: ndarray, entries: ndarray, start: int, stop: int
) -> None:
    """The binary searches in one row advance together, so that their loads overlap."""
    for n in range(start, stop):
        first, size, found = indptr[rows[n]], indptr[rows[n] + 1] - indptr[rows[n]], entries[n]
        for column in range(len(found)):
            found[column] = first if size else -1
        if size == 0:
            continue
        while size > 1:
            half = size >> 1
            for column in range(len(found)):
                found[column] += half * (indices[np.uint64(found[column] + half)] <= wanted[n, column])
            size -= half
        for column in range(len(found)):
            found[column] = found[column] if indices[np.uint64(found[column])] == wanted[n, column] else -1
