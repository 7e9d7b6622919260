"""The sparse matrix that the primitives share."""

from typing import NamedTuple

import torch
from torch import Tensor


class Sparse(NamedTuple):
    """Compressed rows: row `r` holds the columns `indices[indptr[r]:indptr[r + 1]]`.

    Values travel beside it, as tensors aligned with `indices`.
    """

    indptr: Tensor  # int64 (rows + 1,)
    indices: Tensor  # int32 (entries,)

    @classmethod
    def from_counts(cls, counts: Tensor, indices: Tensor) -> "Sparse":
        return cls(torch.nn.functional.pad(counts.cumsum(0), (1, 0)), indices)

    @property
    def counts(self) -> Tensor:
        return self.indptr.diff()

    @property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.counts.int(), output_size=len(self.indices))

    def check(self, rows: int, columns: int) -> None:
        """Kernels do not check their bounds, so a matrix from outside is checked once."""
        whole = len(self.indptr) == rows + 1 and self.indptr[0] == 0 and self.indptr[-1] == len(self.indices)
        if not (whole and (self.counts >= 0).all() and ((self.indices >= 0) & (self.indices < columns)).all()):
            raise ValueError("a sparse matrix is out of bounds")

    def take(self, rows: Tensor) -> tuple["Sparse", Tensor]:
        """The given rows, and where each of their entries was."""
        starts = self.indptr[rows]
        counts = self.indptr[rows + 1] - starts
        shifts = starts - (counts.cumsum(0) - counts)
        entries = shifts.repeat_interleave(counts)
        entries += torch.arange(len(entries), device=entries.device)
        return Sparse.from_counts(counts, self.indices[entries]), entries

    def where(self, keep: Tensor) -> "Sparse":
        """The same rows, with only the entries that the mask keeps."""
        kept_before = torch.nn.functional.pad(keep.cumsum(0), (1, 0))
        return Sparse(kept_before[self.indptr], self.indices[keep])

    def sum_rows(self, values: Tensor) -> Tensor:
        return torch.segment_reduce(values, "sum", offsets=self.indptr, unsafe=True)

    def find(self, rows: Tensor, columns: Tensor) -> Tensor:
        """The entry at each (row, column), or −1. Each row's columns must be sorted."""
        if not len(self.indices):
            return torch.full_like(rows + columns, -1, dtype=torch.int64)
        low, end = self.indptr[rows], self.indptr[rows + 1]
        last, high = len(self.indices) - 1, end
        for _ in range(int((end - low).max()).bit_length() if rows.numel() else 0):
            middle = (low + high) >> 1
            right = self.indices[middle.clamp(max=last)] < columns
            low, high = torch.where(right, middle + 1, low), torch.where(right, high, middle)
        return torch.where((low < end) & (self.indices[low.clamp(max=last)] == columns), low, -1)

    def to(self, device: torch.device) -> "Sparse":
        return Sparse(self.indptr.to(device), self.indices.to(device))
