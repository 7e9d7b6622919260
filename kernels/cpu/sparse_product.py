"""The product of two sparse matrices, as a dense table."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import kernel
from penchant.kernels.cpu.threads import balanced_spans, in_parallel
from penchant.kernels.memory import new_table
from penchant.kernels.sparse import Sparse


def sparse_product(left: Sparse, right: Sparse, values: Tensor, columns: int, weights: Tensor | None = None) -> Tensor:
    """As `left.times_sparse`, with no list of the single products."""
    table = new_table(len(left.indptr) - 1, columns)
    arrays = [None if part is None else part.numpy() for part in (*left, weights, *right, values, table)]
    in_parallel(lambda span: _multiply(*arrays, *span), balanced_spans(100 * left.indptr.numpy()))
    return table


@kernel
def _multiply(
    left_indptr: ndarray,
    left_indices: ndarray,
    weights: ndarray | None,
    right_indptr: ndarray,
    right_indices: ndarray,
    values: ndarray,
    table: ndarray,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        sums = table[row]
        for entry in range(left_indptr[row], left_indptr[row + 1]):
            source, weight = left_indices[entry], np.float32(1) if weights is None else weights[entry]
            for n in range(np.uint64(right_indptr[source]), np.uint64(right_indptr[source + 1])):
                sums[np.uint32(right_indices[n])] += weight * values[n]
