"""Answers in dense numbers, as tables in the user's own ids."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy import ndarray

from penchant.datamodules.data.ids import Ids

if TYPE_CHECKING:
    from penchant.datamodules.reading.result import Reading

# The `source` of a score from the model, and for an unknown user, an unknown item, and both.
RANKING_SOURCES = pd.CategoricalDtype(["model", "popular", "unknown item", "unknown user and item"])
RATING_SOURCES = pd.CategoricalDtype(["model", "item mean", "user mean", "global mean"])


@dataclass(frozen=True)
class Tables:
    users: Ids
    items: Ids
    titles: pa.Array | None
    ranking: bool

    def lists(self, asked: pd.Series, items: ndarray, scores: ndarray, known: ndarray) -> pd.DataFrame:
        """From a row of items for each user, padded with −1."""
        filled = items >= 0
        rows, ranks = filled.nonzero()
        listed = items[filled]
        columns = {"user": asked.array.take(rows), "rank": ranks + 1, "item": self.items[listed].array}
        columns |= {"score": scores[filled], "source": self._sources((~known).view(np.int8)[rows])}
        return pd.DataFrame(columns | self._titles(listed), copy=False)

    def pairs(self, asked: Reading, scores: ndarray, known_users: ndarray, known_items: ndarray) -> pd.DataFrame:
        columns = {"user": asked.users[asked.rows.users].array, "item": asked.items[asked.rows.items].array}
        source = self._sources(~known_users + np.int8(2) * ~known_items)
        return pd.DataFrame(columns | {"score": scores, "source": source}, copy=False)

    def neighbors(self, side: str, numbers: ndarray, scores: ndarray) -> pd.DataFrame:
        ids, titles = (self.items, self._titles(numbers)) if side == "item" else (self.users, {})
        return pd.DataFrame({side: ids[numbers].array, "score": scores} | titles, copy=False)

    def parts(self, parts: dict[Any, float]) -> pd.DataFrame:
        """The user's items, the largest part first, and then the named parts."""
        history = sorted((part for part in parts if isinstance(part, int)), key=lambda part: -parts[part])
        named, items = [part for part in parts if isinstance(part, str)], np.array(history, np.int32)
        names = pd.Series([*self.items[items].tolist(), *named], dtype=object)
        titles = {name: pd.Series(column) for name, column in self._titles(items).items()}
        return pd.DataFrame({"part": names, "contribution": [parts[part] for part in (*history, *named)]} | titles)

    def _sources(self, codes: ndarray) -> pd.Categorical:
        kind = RANKING_SOURCES if self.ranking else RATING_SOURCES
        return pd.Categorical.from_codes(codes, dtype=kind, validate=False)

    def _titles(self, items: ndarray) -> dict[str, Any]:
        return {} if self.titles is None else {"title": self.titles.take(items).to_pandas().array}
