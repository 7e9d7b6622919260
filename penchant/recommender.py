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
from penchant.errors import InputError
from penchant.models import Model
from penchant.models.ranker import Ranker
from penchant.scoped import thread_limit


class Recommender:
    def __init__(
        self, model: Model, users: Ids, items: Ids, metrics: dict[str, Any], threads: int | None = None
    ) -> None:
        self.model, self.users, self.items, self.metrics, self.threads = model, users, items, metrics, threads

    def __repr__(self) -> str:
        return f"<Recommender {self.metrics['model']}: {len(self.users):,} users, {len(self.items):,} items>"

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self.model)

    def recommend(self, users: Any = None, k: int = 10) -> pd.DataFrame:
        """The best `k` unseen items for one user, several or, by default, all.

        Columns: user, rank, item, score and source. A user with no history gets the most popular items,
        with `source` "popular" instead of "model".
        """
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k={k} is not valid: it should be a whole number of at least 1.")
        k, seen = min(int(k), len(self.items)), self.model.data.seen
        if users is None:
            asked, numbers = self.users[np.arange(len(self.users))], np.arange(len(self.users))
        else:
            listed = list(users) if isinstance(users, Iterable) and not isinstance(users, str | bytes) else [users]
            asked, numbers = pd.Series(listed), self.users.find(listed)
        known = (numbers >= 0) & (seen.indptr[numbers + 1] > seen.indptr[numbers]).numpy()
        items, scores = np.empty((len(numbers), k), np.int32), np.empty((len(numbers), k), np.float32)
        with thread_limit(self.threads):
            items[known], scores[known] = self._ranker.top_k(torch.from_numpy(numbers[known]), k, seen)
            if not known.all():
                popular = kernels.catalogue(self.model.data.popularity[:, None])
                items[~known], scores[~known] = kernels.top_k(torch.ones(1, 1), popular, k, seen, torch.tensor([-1]))
        rows, ranks = np.nonzero(items >= 0)
        return pd.DataFrame(
            {
                "user": asked.array.take(rows),
                "rank": ranks + 1,
                "item": self.items[items[rows, ranks]],
                "score": scores[rows, ranks],
                "source": pd.Categorical.from_codes(known[rows].astype(np.int8), ["popular", "model"]),
            },
            copy=False,
        )

    def save(self, path: str | os.PathLike) -> None:
        """Write one file that `penchant.load` opens. It includes every user's history."""
        model_file.write(path, model_file.Contents(self.model, self.users, self.items, self.metrics))
