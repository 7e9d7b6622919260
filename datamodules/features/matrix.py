"""The features of a model's items or users, by dense id."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch import Tensor

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.features.encoder import Encoder
from penchant.datamodules.reading.item_table import ItemReading
from penchant.kernels import Sparse, moved


@dataclass(frozen=True)
class FeatureMatrix:
    """A sparse (items or users, features) matrix. A row has about unit length, or is empty if no table listed it."""

    rows: Sparse
    values: Tensor
    encoder: Encoder

    @classmethod
    def fit(cls, table: ItemReading, ids: Ids, text_encoder: str | None = None) -> tuple[FeatureMatrix | None, Ids]:
        """Learn a table's features.

        Args:
            table: An item or user table.
            ids: Those that have interactions.
            text_encoder: A sentence-transformers model for the text. None is tf-idf.

        Returns:
            The matrix, and the ids of its rows: `ids`, and then the table's others. With no features, None and `ids`.
        """
        if (fitted := Encoder.fit(table, text_encoder)) is None:
            return None, ids
        (encoder, features), (ids, numbers) = fitted, ids.extended(table.ids)
        return cls._of(_scattered(features, numbers, len(ids)), encoder), ids

    def with_table(self, table: ItemReading, ids: Ids) -> tuple[FeatureMatrix, Ids]:
        """As `fit`, for a later table. Its cells replace the old ones; columns and rows that it lacks are kept."""
        (features, given), (ids, numbers) = self.encoder.encode(table), ids.extended(table.ids)
        old = self.padded(len(ids)).to_scipy()
        outdated = _scattered(old[numbers] @ diags_array(given, dtype=np.float32), numbers, len(ids))
        return self._of(old - outdated + _scattered(features, numbers, len(ids)), self.encoder), ids

    @classmethod
    def _of(cls, matrix: csr_array, encoder: Encoder) -> FeatureMatrix:
        matrix.sort_indices()
        rows = Sparse(torch.from_numpy(matrix.indptr).long(), torch.from_numpy(matrix.indices).int())
        return cls(rows, torch.from_numpy(matrix.data).float(), encoder)

    def to_scipy(self) -> csr_array:
        (indptr, indices), values = moved((self.rows, self.values), "cpu")
        return csr_array((values.numpy(), indices.numpy(), indptr.numpy()), (len(indptr) - 1, len(self.names)))

    @property
    def names(self) -> list[str]:
        """Of the features, such as "genre=jazz"."""
        return self.encoder.feature_names

    @property
    def described(self) -> Tensor:
        """A mask of the rows that have features."""
        return self.rows.counts > 0

    def times(self, table: Tensor) -> Tensor:
        """Each row's weighted sum of its features' vectors: (features, width) → (rows, width)."""
        return self.rows.times(table, self.values)

    def take(self, rows: Tensor) -> FeatureMatrix:
        taken, entries = self.rows.take(rows)
        return FeatureMatrix(taken, self.values[entries], self.encoder)

    def only(self, kept: Tensor) -> FeatureMatrix:
        """The same shape, with the rows that a mask does not mark emptied."""
        return self._where(kept[self.rows.rows])

    def strongest(self, count: int) -> FeatureMatrix:
        """With only that many features in each row: those of largest value."""
        owners, order = self.rows.rows, self.values.abs().argsort(descending=True, stable=True)
        order = order[owners[order].argsort(stable=True)]
        places = torch.arange(len(order), device=order.device) - self.rows.indptr[owners]
        return self._where(torch.zeros_like(order, dtype=torch.bool).index_fill_(0, order[places < count], True))

    def _where(self, entries: Tensor) -> FeatureMatrix:
        return FeatureMatrix(self.rows.where(entries), self.values[entries], self.encoder)

    def blank(self, rows: int) -> FeatureMatrix:
        """For others, of whom nothing is known."""
        return self.take(self.rows.indices[:0]).padded(rows)

    def padded(self, rows: int) -> FeatureMatrix:
        return replace(self, rows=self.rows.padded(rows))

    def to_tensors(self) -> dict[str, Tensor]:
        """The encoder is kept as the bytes of its JSON."""
        encoder = torch.frombuffer(bytearray(self.encoder.model_dump_json().encode()), dtype=torch.uint8)
        return {**self.rows._asdict(), "values": self.values, "encoder": encoder}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor], group: str, rows: int) -> FeatureMatrix | None:
        """The reverse of `to_tensors`, for the tensors `group.*`. Raises ValueError if they do not fit together."""
        if f"{group}.encoder" not in tensors:
            return None
        indptr, indices, values, text = (tensors[f"{group}.{name}"] for name in (*Sparse._fields, "values", "encoder"))
        matrix = cls(Sparse(indptr, indices), values, Encoder.model_validate_json(text.numpy().tobytes()))
        matrix.rows.check(rows, len(matrix.names))
        if values.shape != indices.shape:
            raise ValueError(f"{group}.values has the wrong shape")
        return matrix


def _scattered(features: csr_array, numbers: np.ndarray, rows: int) -> csr_array:
    """A matrix of that many rows, whose row `numbers[n]` is `features[n]`."""
    entries = features.tocoo()
    return csr_array((entries.data, (numbers[entries.row], entries.col)), (rows, features.shape[1]))
