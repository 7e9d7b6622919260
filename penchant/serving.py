"""Top-k lists for known users, newcomers and strangers, as tables in the user's own ids."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy import ndarray
from torch import Tensor

from penchant.datamodules.ids import Ids
from penchant.datamodules.limits import MAX_LIST
from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.models.fallback import LABELS
from penchant.models.ranker import Ranker


def as_list(ids: Any) -> list[Any]:
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]


def checked_k(k: Any, limit: int) -> int:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k={k} is not valid: it should be a whole number of at least 1.")
    if min(int(k), limit) > MAX_LIST:
        raise InputError(f"k={k} is past the limit of {MAX_LIST:,} items a list.")
    return min(int(k), limit)


def eligible(items: Ids, allow: Any, deny: Any) -> Tensor | None:
    """A mask of the items, or None for all. Ids that the model does not know could not be listed anyway."""
    if allow is None and deny is None:
        return None
    mask = np.full(len(items) + 1, allow is None)
    if allow is not None:
        mask[items.find(as_list(allow))] = True
    if deny is not None:
        mask[items.find(as_list(deny))] = False
    return torch.from_numpy(mask[:-1])


def sources(ranker: Ranker, codes: ndarray) -> pd.Categorical:
    """Code 0 is the model, 1 an unknown user, 2 an unknown item and 3 both."""
    return pd.Categorical.from_codes(codes, dtype=SOURCES[ranker.model.feedback], validate=False)


SOURCES = {feedback: pd.CategoricalDtype(["model", *labels]) for feedback, labels in LABELS.items()}


def item_columns(ranker: Ranker, items: Ids, numbers: ndarray) -> dict[str, Any]:
    titles = ranker.model.data.facts.titles
    return {"item": items[numbers]} | ({} if titles is None else {"title": titles.take(numbers).to_pandas()})


@dataclass(frozen=True)
class Lists:
    ranker: Ranker
    strangers: Ranker  # whose fallback serves users with no rows
    items: Ids
    k: int
    allowed: Tensor | None
    exclude_seen: bool

    def table(self, asked: pd.Series, numbers: ndarray) -> pd.DataFrame:
        model = self.ranker.model
        seen, users = model.data.seen, torch.from_numpy(numbers).to(model.device)
        allowed = None if self.allowed is None else self.allowed.to(model.device)
        has_rows = self.ranker.has_rows(users)
        known = has_rows.cpu().numpy()
        if not self.exclude_seen:
            seen = Sparse(torch.zeros_like(seen.indptr), seen.indices)
        items, scores = np.empty((len(numbers), self.k), np.int32), np.empty((len(numbers), self.k), np.float32)
        if known.any():
            items[known], scores[known] = (
                part.cpu() for part in self.ranker.top_k(users[has_rows], self.k, seen, allowed)
            )
        if not known.all():
            items[~known], scores[~known] = (part.cpu() for part in self.strangers.stranger_top_k(self.k, allowed))
        rows, ranks = np.nonzero(items >= 0)
        listed = item_columns(self.ranker, self.items, items[rows, ranks])
        columns = {
            "user": asked.array.take(rows),
            "rank": ranks + 1,
            "item": listed.pop("item"),
            "score": scores[rows, ranks],
        }
        return pd.DataFrame(
            columns | {"source": sources(self.ranker, (~known[rows]).astype(np.int8))} | listed, copy=False
        )
