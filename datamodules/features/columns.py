"""One encoder for each kind of column. It is plain data, so that a model file can keep it.

`fit` learns from a column, and `encode` turns that column, or the same one of a later table, into a sparse matrix.
A filled cell gives a row of about unit length, and an empty cell an empty row.
"""

from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict
from scipy.sparse import csr_array

from penchant.datamodules.features.sentences import embed
from penchant.datamodules.features.words import terms_of
from penchant.datamodules.reading.item_cells import ItemCells

KNOTS = 5
MAX_TERMS = 50_000  # for one column; the most common are kept


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str

    @property
    def feature_names(self) -> list[str]:
        raise NotImplementedError

    def encode(self, cells: ItemCells) -> csr_array:
        raise NotImplementedError


class Numbers(Column):
    """A number is shared between the two nearest quantiles, so that neither its unit nor an outlier matters."""

    kind: Literal["numbers"] = "numbers"
    knots: list[float]

    @classmethod
    def fit(cls, cells: ItemCells) -> tuple[Self, csr_array]:
        column = cls(
            name=cells.name, knots=np.unique(np.nanquantile(cells.numbers(), np.linspace(0, 1, KNOTS))).tolist()
        )
        return column, column.encode(cells)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name} near {knot:g}" for knot in self.knots]

    def encode(self, cells: ItemCells) -> csr_array:
        numbers, steps = cells.numbers(), np.arange(len(self.knots))
        shares = 1 - np.abs(np.interp(numbers, self.knots, steps)[:, None] - steps)
        return csr_array(np.where(np.isnan(numbers)[:, None], 0, shares.clip(min=0)))


class Categories(Column):
    """Categories, tags or parents, by tf-idf. One that only a single row has is of no use, and is left out."""

    kind: Literal["categories"] = "categories"
    terms: list[str]
    idf: list[float]
    rare_idf: float  # of the terms that are left out, which still count in a row's length

    @staticmethod
    def terms_of(cells: ItemCells) -> tuple[np.ndarray, pa.Array]:
        members = cells.categories()
        return members.index.to_numpy(), pa.array(members.to_numpy(), pa.large_string())

    @classmethod
    def _counts(cls, cells: ItemCells) -> tuple[csr_array, pa.Array]:
        """How often each row has each distinct term, and those terms."""
        rows, terms = cls.terms_of(cells)
        coded = terms.dictionary_encode()
        entries = np.ones(len(rows), np.float32), (rows, coded.indices.to_numpy())
        return csr_array(entries, shape=(len(cells.text), len(coded.dictionary))), coded.dictionary

    @classmethod
    def fit(cls, cells: ItemCells) -> tuple[Self, csr_array]:
        counts, terms = cls._counts(cells)
        holders = np.bincount(counts.indices, minlength=len(terms))
        kept = np.argsort(-holders, kind="stable")[: min(np.count_nonzero(holders > 1), MAX_TERMS)]
        *idf, rare_idf = (1 + np.log((1 + counts.shape[0]) / (1 + np.append(holders[kept], 1)))).round(4).tolist()
        column = cls(name=cells.name, terms=terms.take(kept).to_pylist(), idf=idf, rare_idf=rare_idf)
        return column, column._weighted(counts, terms)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={term}" for term in self.terms]

    def encode(self, cells: ItemCells) -> csr_array:
        return self._weighted(*self._counts(cells))

    def _weighted(self, counts: csr_array, terms: pa.Array) -> csr_array:
        entries = counts.tocoo()
        numbers = pc.index_in(terms, pa.array(self.terms, terms.type)).fill_null(-1).to_numpy()[entries.col]
        values = (1 + np.log(entries.data)) * np.append(self.idf, self.rare_idf)[numbers]
        values /= np.sqrt(np.bincount(entries.row, values**2))[entries.row]
        known = numbers >= 0
        return csr_array((values[known], (entries.row[known], numbers[known])), (counts.shape[0], len(self.terms)))


class Text(Categories):
    """Free text, by the tf-idf of its words and of its pairs of words."""

    kind: Literal["text"] = "text"  # type: ignore[assignment]

    @staticmethod
    def terms_of(cells: ItemCells) -> tuple[np.ndarray, pa.Array]:
        return terms_of(cells.text)


class Vector(Column):
    """An embedding, centred and scaled: one that the cells hold, or that `encoder` makes of their text."""

    kind: Literal["vector"] = "vector"
    encoder: str | None
    mean: list[float]
    length: float

    @staticmethod
    def _vectors(cells: ItemCells, encoder: str | None, size: int | None = None) -> pd.DataFrame:
        """Of the filled cells, indexed by their rows."""
        if encoder is None:
            return cells.vectors(size)
        filled = cells.text[cells.text != ""]
        return pd.DataFrame(embed(filled, encoder) if len(filled) else None, filled.index)

    @classmethod
    def fit(cls, cells: ItemCells, encoder: str | None = None) -> tuple[Self, csr_array]:
        vectors = cls._vectors(cells, encoder)
        length = float(vectors.var(ddof=0).sum()) ** 0.5 or 1
        column = cls(name=cells.name, encoder=encoder, mean=vectors.mean().tolist(), length=length)
        return column, column._scaled(vectors, len(cells.text))

    @property
    def feature_names(self) -> list[str]:
        return [self.name] * len(self.mean)  # one dimension means nothing, so `explain` adds them up

    def encode(self, cells: ItemCells) -> csr_array:
        return self._scaled(self._vectors(cells, self.encoder, len(self.mean)), len(cells.text))

    def _scaled(self, vectors: pd.DataFrame, rows: int) -> csr_array:
        table = np.zeros((rows, len(self.mean)), np.float32)
        if vectors.size and self.mean:
            table[vectors.index] = (vectors.to_numpy() - np.array(self.mean, np.float32)) / self.length
        return csr_array(table)
