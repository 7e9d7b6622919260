"""The sparse matrix that the primitives share."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


class Sparse(NamedTuple):
    """Compressed rows: row `r` holds the columns `indices[indptr[r]:indptr[r + 1]]`.

    It holds no values. They are passed beside it, as tensors aligned with `indices`.
    """

    indptr: Tensor  # int64 (rows + 1,)
    indices: Tensor  # int32 (entries,)

    @classmethod
    def from_counts(cls, counts: Tensor, indices: Tensor) -> Sparse:
        return cls(torch.nn.functional.pad(counts.cumsum(0), (1, 0)), indices)

    @classmethod
    def from_pairs(cls, rows: Tensor, columns: Tensor, row_count: int) -> Sparse:
        """A matrix with one entry for each distinct (row, column), and the columns of each row sorted."""
        pairs = (rows.long() << 32 | columns).unique()
        return cls.from_counts(torch.bincount(pairs >> 32, minlength=row_count), pairs.int())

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

    def offsets(self, rows: Tensor) -> Tensor:
        """The `indptr` of the given rows alone."""
        counts = self.indptr.index_select(0, rows + 1) - self.indptr.index_select(0, rows)
        return torch.nn.functional.pad(counts.cumsum(0), (1, 0))

    def take(self, rows: Tensor) -> tuple[Sparse, Tensor]:
        """A matrix of the given rows, and the position in this matrix of each of its entries."""
        indptr = self.offsets(rows)
        entries = (self.indptr[rows] - indptr[:-1]).repeat_interleave(indptr.diff())
        entries += torch.arange(len(entries), device=entries.device)
        return Sparse(indptr, self.indices[entries]), entries

    @classmethod
    def stack(cls, parts: Sequence[Sparse]) -> Sparse:
        """One matrix with the rows of all the parts, in order."""
        return cls.from_counts(torch.cat([part.counts for part in parts]), torch.cat([part.indices for part in parts]))

    def padded(self, rows: int) -> Sparse:
        """The same matrix, with empty rows added so that it has `rows` in all."""
        return Sparse(torch.cat([self.indptr, self.indptr[-1:].expand(rows + 1 - len(self.indptr))]), self.indices)

    def split_rows(self, longest: int) -> Sparse:
        """The same entries, with each row cut into the fewest equal rows of at most `longest`. Empty rows go."""
        parts = (self.counts + longest - 1) // longest
        rows = torch.repeat_interleave(parts)
        numbers = torch.arange(len(rows), device=rows.device) - (parts.cumsum(0) - parts)[rows]
        starts = self.indptr[rows] + self.counts[rows] * numbers // parts[rows]
        return Sparse(torch.cat([starts, self.indptr[-1:]]), self.indices)

    def emptied(self) -> Sparse:
        """The same rows, with no entries."""
        return Sparse(torch.zeros_like(self.indptr), self.indices[:0])

    def where(self, keep: Tensor) -> Sparse:
        """The same rows, with only the entries that the mask keeps."""
        kept_before = torch.nn.functional.pad(keep.cumsum(0), (1, 0))
        return Sparse(kept_before[self.indptr], self.indices[keep])

    def sum_rows(self, values: Tensor) -> Tensor:
        return torch.segment_reduce(values, "sum", offsets=self.indptr, unsafe=True)

    def times(self, table: Tensor, values: Tensor | None = None) -> Tensor:
        """The product with a dense table. The entries are `values`, or ones."""
        offsets = self.indptr.to(self.indices.dtype)
        return embedding_bag(
            self.indices, table, offsets, mode="sum", per_sample_weights=values, include_last_offset=True
        )

    def times_sparse(self, other: Sparse, values: Tensor, columns: int, weights: Tensor | None = None) -> Tensor:
        """The product with another sparse matrix, as a dense table.

        `other` has `columns` columns, and its entries are `values`. This matrix's entries are `weights`, or ones.
        """
        met, entries = other.take(self.indices)
        cells = self.rows.long().repeat_interleave(met.counts) * columns + met.indices
        products = values[entries] if weights is None else values[entries] * weights.repeat_interleave(met.counts)
        return values.new_zeros(len(self.counts) * columns).index_add_(0, cells, products).view(-1, columns)

    def best(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Each row's `k` columns of highest score, and those scores, the earlier first in a tie, padded with −1."""
        order = scores.argsort(descending=True, stable=True)
        order = order[self.rows[order].argsort(stable=True)]
        places = torch.arange(k, device=scores.device)
        columns, filled = self.indices.new_full((len(self.counts), k), -1), places < self.counts[:, None]
        best, entries = scores.new_full(columns.shape, -torch.inf), order[(self.indptr[:-1, None] + places)[filled]]
        columns[filled], best[filled] = self.indices[entries], scores[entries]
        return columns, best
