"""A set of items for each user, in NumPy. It is `kernels.Sparse` without torch."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray


class Csr(NamedTuple):
    """Row `r` holds the sorted columns `indices[indptr[r]:indptr[r + 1]]`."""

    indptr: ndarray  # int64
    indices: ndarray  # int32

    @classmethod
    def from_pairs(cls, rows: ndarray, columns: ndarray, row_count: int) -> Csr:
        """With one entry for each distinct pair."""
        pairs = np.unique(_keys(rows, columns))
        return cls(np.searchsorted(pairs >> 32, np.arange(row_count + 1)), pairs.astype(np.int32))

    @classmethod
    def empty(cls, row_count: int) -> Csr:
        return cls(np.zeros(row_count + 1, np.int64), np.empty(0, np.int32))

    @property
    def rows(self) -> ndarray:
        """The row of each entry."""
        return np.arange(len(self.indptr) - 1).repeat(np.diff(self.indptr))

    def entries(self, row: int) -> slice:
        return slice(self.indptr[row], self.indptr[row + 1])

    def take(self, rows: ndarray) -> Csr:
        """The given rows, in order. Row −1 is empty."""
        starts, indptr = self.indptr[rows], np.zeros(len(rows) + 1, np.int64)
        counts = np.maximum(self.indptr[rows + 1] - starts, 0)
        counts.cumsum(out=indptr[1:])
        return Csr(indptr, self.indices[(starts - indptr[:-1]).repeat(counts) + np.arange(indptr[-1])])

    def where(self, keep: ndarray) -> Csr:
        """The same rows, with only the entries that the mask keeps."""
        kept = np.flatnonzero(keep)
        return Csr(kept.searchsorted(self.indptr), self.indices[kept])

    def with_pairs(self, rows: ndarray, columns: ndarray) -> Csr:
        all_rows, all_columns = np.concatenate([self.rows, rows]), np.concatenate([self.indices, columns])
        return Csr.from_pairs(all_rows, all_columns, len(self.indptr) - 1)

    def contains(self, rows: ndarray, columns: ndarray) -> ndarray:
        """Whether each pair is here. The arrays broadcast."""
        return np.isin(_keys(rows, columns), _keys(self.rows, self.indices), kind="sort")


def _keys(rows: ndarray, columns: ndarray) -> ndarray:
    return rows.astype(np.int64) << 32 | columns
