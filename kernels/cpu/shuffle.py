"""A random order within each row of a sparse matrix."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from penchant.kernels.cpu.jit import kernel
from penchant.kernels.cpu.random import below, random_bits
from penchant.kernels.cpu.threads import balanced_spans, in_parallel
from penchant.kernels.memory import scratch
from penchant.kernels.sparse import Sparse


def shuffle_rows(matrix: Sparse, rows: Tensor, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """The entries of the given rows, row after row and shuffled within each: (rows, columns, entry numbers)."""
    offsets = matrix.offsets(rows).numpy()
    owners, columns, entries = (scratch(offsets[-1], np.int32) for _ in range(3))
    arrays = matrix.indptr.numpy(), matrix.indices.numpy(), rows.numpy(), offsets, owners, columns, entries
    in_parallel(lambda span: _shuffle(*arrays, seed, *span), balanced_spans(offsets))
    return torch.from_numpy(owners), torch.from_numpy(columns), torch.from_numpy(entries)


@kernel
def _shuffle(
    indptr: ndarray,
    indices: ndarray,
    rows: ndarray,
    offsets: ndarray,
    owners: ndarray,
    columns: ndarray,
    entries: ndarray,
    seed: int,
    start: int,
    stop: int,
) -> None:
    for position in range(start, stop):
        row, base = rows[position], np.uint64(offsets[position])
        first = indptr[row]
        for n in range(indptr[row + 1] - first):  # Fisher-Yates, inside out
            new, swapped = base + np.uint64(n), base + below(random_bits(seed, first + n), n + 1)
            owners[new], columns[new], entries[new] = row, columns[swapped], entries[swapped]
            columns[swapped], entries[swapped] = indices[np.uint64(first + n)], first + n
