"""A trained model, spoken to in the user's own ids."""

import os
from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch

from penchant import kernels, model_file
from penchant.datamodules.ids import Ids
from penchant.datamodules.reading.queries import read_queries, read_time
from penchant.datamodules.settings import DataSettings
from penchant.errors import InputError
from penchant.models import Model
from penchant.models.fallback import LABELS
from penchant.models.ranker import Ranker
from penchant.scoped import thread_limit


class Recommender:
    def __init__(
        self,
        model: Model,
        users: Ids,
        items: Ids,
        metrics: dict[str, Any],
        reading: DataSettings,
        threads: int | None = None,
    ) -> None:
        self.model, self.users, self.items, self.metrics = model, users, items, metrics
        self.reading, self.threads = reading.model_copy(update=dict.fromkeys(model_file.SOURCES)), threads

    def __repr__(self) -> str:
        return f"<Recommender {self.metrics['model']}: {len(self.users):,} users, {len(self.items):,} items>"

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self.model)

    def recommend(self, users: Any = None, k: int = 10, *, time: Any = None) -> pd.DataFrame:
        """The best `k` unseen items for one user, several or, by default, all.

        Columns: user, rank, item, score, source, and title if `data.items` had them. A user with no history gets
        the same list as any stranger, and a `source` other than "model".
        """
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k={k} is not valid: it should be a whole number of at least 1.")
        k, seen = min(int(k), len(self.items)), self.model.data.seen
        if users is None:
            asked, numbers = self.users[np.arange(len(self.users))], np.arange(len(self.users), dtype=np.int32)
        else:
            listed = list(users) if isinstance(users, Iterable) and not isinstance(users, str | bytes) else [users]
            asked, numbers = pd.Series(listed), self.users.find(listed)
        known = (seen.indptr[numbers + 1] > seen.indptr[numbers]).numpy()
        items, scores = np.empty((len(numbers), k), np.int32), np.empty((len(numbers), k), np.float32)
        ranker = self._ranker if time is None else Ranker(self.model, read_time(time))
        with thread_limit(self.threads):
            items[known], scores[known] = ranker.top_k(torch.from_numpy(numbers[known]), k, seen)
            if not known.all():
                ordered = kernels.catalogue(self._ranker.fallback.item_scores[:, None])
                items[~known], scores[~known] = kernels.top_k(torch.ones(1, 1), ordered, k, seen, torch.tensor([-1]))
        rows, ranks = np.nonzero(items >= 0)
        columns = {
            "user": asked.array.take(rows),
            "rank": ranks + 1,
            "item": self.items[items[rows, ranks]],
            "score": scores[rows, ranks],
        }
        columns["source"] = self._sources((~known[rows]).astype(np.int8))
        if (titles := self.model.data.facts.titles) is not None:
            columns["title"] = titles.take(items[rows, ranks]).to_pandas()
        return pd.DataFrame(columns, copy=False)

    def predict(self, pairs: Any) -> pd.DataFrame:
        """The score of each (user, item) pair in a table or a list, in order, at its time if it has one.

        Columns: user, item, score and source, which names the fallback for an id that the model does not know.
        """
        with thread_limit(self.threads):
            reading = read_queries(pairs, self.reading)
            rows, times = reading.rows, None if reading.rows.times is None else torch.from_numpy(reading.rows.times)
            numbered = rows.renumbered(self.users.find(reading.users.values), self.items.find(reading.items.values))
            users, items = self._ranker.known(torch.from_numpy(numbered.users), torch.from_numpy(numbered.items))
            scores = self._ranker.predict(users, items, times).numpy()
        sources = self._sources(((users < 0) + 2 * (items < 0)).numpy())
        return pd.DataFrame(
            {"user": reading.users[rows.users], "item": reading.items[rows.items], "score": scores, "source": sources},
            copy=False,
        )

    def _sources(self, codes: np.ndarray) -> pd.Categorical:
        """Code 1 is an unknown user, 2 an unknown item and 3 both."""
        return pd.Categorical.from_codes(codes, ["model", *LABELS[self.model.feedback]])

    def save(self, path: str | os.PathLike) -> None:
        """Write one file that `penchant.load` opens. It includes every user's history."""
        model_file.write(path, model_file.Contents(self.model, self.users, self.items, self.metrics, self.reading))
