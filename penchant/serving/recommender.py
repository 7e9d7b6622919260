"""A trained model, spoken to in the user's own ids."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch

from penchant.datamodules.data.dataset import renumber
from penchant.datamodules.data.holdout import hold_out
from penchant.datamodules.data.limits import require_memory
from penchant.datamodules.reading.queries import read_more, read_queries, read_time
from penchant.errors import InputError
from penchant.evaluation.held_out import NOTHING_TO_TEST
from penchant.evaluation.settings import EvalSettings
from penchant.kernels import moved
from penchant.models import Model
from penchant.models.base.lifecycle import restored
from penchant.models.base.measuring import test_metrics
from penchant.models.base.ranker import Ranker
from penchant.serving import updating
from penchant.serving.arguments import as_list, checked_k, eligible, item_number, subject, user_number
from penchant.serving.export import export_vectors
from penchant.serving.tables import Tables
from penchant.storage import model_file
from penchant.storage.model_file import Contents
from penchant.training.global_state import thread_limit

ROWS_AT_ONCE = 2**20  # of a batch of lists: about 100 MB
LIST_ROW_BYTES = 40  # at least, in the batches and in the whole table


# A forked child has none of its parent's OpenMP threads, and would wait for them for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def _on_its_threads[Verb: Callable](verb: Verb) -> Verb:
    @wraps(verb)
    def limited(self: Recommender, *arguments: Any, **keywords: Any) -> Any:
        with thread_limit(self.threads):
            return verb(self, *arguments, **keywords)

    return cast(Verb, limited)


class Recommender:
    """Safe to call from several threads, and after a fork. No verb changes it."""

    def __init__(self, contents: Contents, threads: int | None = None) -> None:
        self._contents, self.threads = contents, threads
        self.model, self.users, self.items, self.metrics, _ = contents
        self._tables = Tables(
            self.users, self.items, self.model.data.metadata.titles, self.model.feedback == "implicit"
        )

    @classmethod
    def from_model(cls, model: Model) -> Recommender:
        """Serve or save a model that a Lightning `Trainer` has fitted, or that `load_from_checkpoint` has made."""
        if model.source is None:
            raise InputError("This model has no data yet. Fit it with a Trainer and one of penchant.datamodules.")
        trainer = model._trainer
        epochs = trainer.current_epoch if trainer else min(model.default_epochs, model.max_epochs)
        counts = {"users": model.data.user_count, "items": model.data.item_count, "interactions": len(model.data)}
        metrics = {
            "model": model.name,
            "data": counts,
            "epochs": epochs,
            "settings": model.settings.model_dump(mode="json"),
        }
        weights = dict(model.state_dict())  # they are copied, so that more training does not change this one
        copy = restored(type(model), moved(model.data, "cpu"), dict(model.settings), weights)
        return cls(Contents(copy, model.source.users, model.source.items, metrics, model.source.reading))

    def __repr__(self) -> str:
        return f"<Recommender {self.metrics['model']}: {len(self.users):,} users, {len(self.items):,} items>"

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self.model)

    def _ranker_at(self, time: Any) -> Ranker:
        return self._ranker if time is None else self._ranker.at(read_time(time))

    @_on_its_threads
    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        allow: Any = None,
        deny: Any = None,
        exclude_seen: bool = True,
        time: Any = None,
    ) -> pd.DataFrame:
        """The best `k` items for one user, several or, by default, all.

        Columns: user, rank, item, score, source, and title if `data.items` had them. A user with no rows gets the
        same list as any stranger, and a `source` other than "model". With `history`, a table of rows, the users
        are the ones in it, known by those rows alone. Items must be in `allow` and not in `deny`.
        """
        users = users if users is None else as_list(users)
        if users is not None or history is None:
            rows = len(self.users if users is None else users) * checked_k(k, len(self.items))
            remedy = "Use recommend_in_batches, or a smaller k."
            require_memory(LIST_ROW_BYTES * rows * (allow is None), f"A table of {rows:,} recommendations", remedy)
        parts = list(
            self.recommend_in_batches(
                users, k, history=history, allow=allow, deny=deny, exclude_seen=exclude_seen, time=time
            )
        )
        return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)

    def recommend_in_batches(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        allow: Any = None,
        deny: Any = None,
        exclude_seen: bool = True,
        time: Any = None,
        rows_at_once: int = ROWS_AT_ONCE,
    ) -> Iterator[pd.DataFrame]:
        """`recommend`, as tables of about `rows_at_once` rows."""
        k, ranker, ids = checked_k(k, len(self.items)), self._ranker_at(time), self.users
        if history is not None:
            with thread_limit(self.threads):
                model, ids = updating.new_users(self._contents, history)
            ranker = ranker.with_users_of(model)
        allowed, listed = eligible(self._tables, allow, deny), None if users is None else as_list(users)
        mask = None if allowed is None else torch.from_numpy(allowed).to(self.model.device)
        count, at_once = len(ids if listed is None else listed), max(rows_at_once // k, 1)
        for start in range(0, max(count, 1), at_once):
            if listed is None:
                asked = ids[numbers := np.arange(start, min(start + at_once, count), dtype=np.int32)]
            else:
                asked, numbers = pd.Series(some := listed[start : start + at_once]), ids.find(some)
            with thread_limit(self.threads):
                lists = ranker.lists(torch.from_numpy(numbers).to(self.model.device), k, mask, exclude_seen)
            yield self._tables.lists(asked, *(part.numpy(force=True) for part in lists))

    @_on_its_threads
    def predict(self, pairs: Any) -> pd.DataFrame:
        """The score of each (user, item) pair in a table or a list, in order, at its time if it has one.

        Columns: user, item, score and source, which names the fallback for an id that the model does not know.
        """
        reading, device = read_queries(pairs, self._contents.reading), self.model.device
        rows = reading.rows.renumbered(self.users.find(reading.users.values), self.items.find(reading.items.values))
        users, items = torch.from_numpy(rows.users).to(device), torch.from_numpy(rows.items).to(device)
        scores = self._ranker.predict(
            users, items, None if rows.times is None else torch.from_numpy(rows.times).to(device)
        )
        known = self._ranker.has_rows(users).numpy(force=True)
        return self._tables.pairs(reading, scores.numpy(force=True), known, rows.items >= 0)

    @_on_its_threads
    def similar(self, item: Any = None, k: int = 10, *, user: Any = None) -> pd.DataFrame:
        """The items nearest to an item, or the users nearest to a user, by the cosine of their factors."""
        side, number, size = subject(self._tables, user, item, self.model.data.seen.indptr)
        nearest = self._ranker.nearest(side, number, checked_k(k, size))
        return self._tables.neighbors(side, *(part.numpy(force=True) for part in nearest))

    @_on_its_threads
    def explain(self, user: Any, item: Any, *, time: Any = None) -> pd.DataFrame:
        """Why a pair has its score: contributions that add up to it, before any sigmoid or clipping.

        A part is the name of a term, or an item in the user's history.
        """
        numbers = user_number(self.users, user, self.model.data.seen.indptr), item_number(self._tables, item)
        return self._tables.parts(self._ranker_at(time).explain(*numbers))

    @_on_its_threads
    def evaluate(self, rows: Any) -> dict[str, float]:
        """The test metrics on new rows. Pairs that the model trained on are dropped and counted."""
        reading, feedback = self._contents.reading, self.model.feedback
        numbered, users, items = renumber(read_more(rows, reading, feedback), self.users, self.items)
        held_out = hold_out(numbered, self.model.data, (len(users), len(items)), reading, feedback)
        if (metrics := test_metrics(self.model, held_out, EvalSettings.of(**self.metrics.get("eval", {})))) is None:
            raise InputError(f"There is nothing to evaluate: {NOTHING_TO_TEST}.")
        return metrics

    @_on_its_threads
    def update(self, rows: Any, *, items: Any = None, epochs: int | None = None, seed: int = 1) -> Recommender:
        """A model that also has these rows, and their new users and items, trained briefly from this one.

        `items` is an item table, whose titles are added to the model's.
        """
        return Recommender(updating.updated(self._contents, rows, items, epochs, seed), self.threads)

    def forget(self, users: Any) -> Recommender:
        """A model without these users' ids, rows and own parameters. Item parameters keep what they learnt."""
        return Recommender(updating.without(self._contents, as_list(users)), self.threads)

    @_on_its_threads
    def export(self, folder: str | os.PathLike, *, time: Any = None) -> None:
        """Write users.parquet and items.parquet, whose vectors rank by inner product as the model does."""
        export_vectors(self._ranker_at(time), self.users, self.items, Path(folder).expanduser())

    def inspect(self) -> dict[str, Any]:
        """What the model and its file hold."""
        return model_file.describe(self._contents)

    def save(self, path: str | os.PathLike) -> None:
        """Write one file that `penchant.load` opens. It includes every user's history."""
        model_file.write(path, self._contents)
