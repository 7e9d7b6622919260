"""A random order within each row of a sparse matrix."""

import torch
from torch import Tensor

from penchant import kernels
from penchant.kernels import Sparse


def shuffle_rows(matrix: Sparse, rows: Tensor, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    taken, entries = matrix.take(rows)
    owners, generator = taken.rows, kernels.seeded_generator(seed, rows.device)
    order = (
        owners.long() << 31 | torch.randint(2**31, entries.shape, generator=generator, device=rows.device)
    ).argsort(stable=True)
    return rows[owners], taken.indices[order], entries[order].int()
