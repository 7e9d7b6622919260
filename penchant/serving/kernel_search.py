"""`kernels.top_k` on NumPy arrays."""

import numpy as np
import torch
from numpy import ndarray

from penchant import kernels
from penchant.serving.csr import Csr
from penchant.training.global_state import thread_limit


class KernelSearch:
    """The allowed items get a catalogue of their own, so that a narrow filter makes a search faster and not slower."""

    def __init__(self, vectors: ndarray, allowed: ndarray | None) -> None:
        self.item_count, self.allowed = len(vectors), allowed
        if allowed is not None:
            self.numbers = allowed.cumsum(dtype=np.int32) - 1  # of the items, in the small catalogue
            self.items = np.append(np.flatnonzero(allowed), -1).astype(np.int32)  # the reverse, with the padding
            vectors = vectors[allowed]
        self.catalogue = kernels.catalogue(torch.from_numpy(vectors))

    def __call__(self, queries: ndarray, k: int, excluded: Csr) -> tuple[ndarray, ndarray]:
        if self.allowed is not None:
            excluded = excluded.where(self.allowed[excluded.indices])
            excluded = excluded._replace(indices=self.numbers[excluded.indices])
        seen, rows = kernels.Sparse(*map(torch.from_numpy, excluded)), torch.arange(len(queries))
        seen.check(len(queries), self.item_count)
        with thread_limit(None):
            items, scores = kernels.top_k(torch.from_numpy(queries), self.catalogue, k, seen, rows)
        return items.numpy() if self.allowed is None else self.items[items.numpy()], scores.numpy()
