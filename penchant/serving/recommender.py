"""`Recommender`: a trained model that takes and gives the user's own ids."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from penchant.datamodules.data.limits import require_memory
from penchant.serving import lists, questions
from penchant.serving.arguments import as_list, checked_k
from penchant.serving.results import as_frame
from penchant.serving.served import ServedModel
from penchant.storage.stored import Stored
lazy from penchant.models import Model
lazy from penchant.serving.describing import Tables
lazy from penchant.serving.evaluating import evaluate
lazy from penchant.serving.export import export_vectors
lazy from penchant.serving.forgetting import without
lazy from penchant.serving.updating import updated
lazy from penchant.storage.model_file import Contents, contents_of
lazy from penchant.storage.saving import Origin, save

LIST_ROW_BYTES = 40  # at least, in the batches and in the whole table


class Recommender:
    """What `penchant.fit` and `penchant.load` return. No verb changes it, and it is safe in threads and after a fork.

    Attributes:
        users: The users' ids.
        items: The items' ids.
        metrics: The settings, the size of the data and the held-out accuracy.
    """

    def __init__(self, source: Stored | Contents, threads: int | None = None, device: str | None = None) -> None:
        self._served = served = ServedModel(source, threads, device)
        self.users, self.items, self.metrics = served.users, served.items, served.metrics
        self._origin = Origin(source.file, source.stamp) if isinstance(source, Stored) and source.file else None
        self._is_revised = False

    @classmethod
    def from_model(cls, model: Model, *, threads: int | None = None, device: str | None = None) -> Recommender:
        """Serve or save a model that a Lightning `Trainer` has fitted, or that `load_from_checkpoint` has made.

        Args:
            model: Its weights are copied, so it may go on training.
            threads: As for `penchant.load`.
            device: Likewise.
        """
        return cls(contents_of(model), threads, device)

    def __repr__(self) -> str:
        return f"<Recommender {self.metrics['model']}: {len(self.users):,} users, {len(self.items):,} items>"

    @property
    def model(self) -> Model:
        """The LightningModule."""
        return self._served.contents.model

    @property
    def threads(self) -> int | None:
        """The most threads that a verb may use, or None for torch's own count."""
        return self._served.threads

    @property
    def device(self) -> str:
        """Where it serves and updates: "cpu" or "cuda"."""
        return self._served.device

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        allow: Any = None,
        deny: Any = None,
        where: dict[str, Any] | None = None,
        max_per: dict[str, int] | None = None,
        diversity: float = 0,
        items: Any = None,
        exclude_seen: bool | None = None,
        time: Any = None,
        context: dict[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Each user's best `k` items that satisfy the rules.

        Args:
            users: One id or several. By default, all.
            k: The length of a list. It is shorter if fewer items are eligible.
            history: A list of items, oldest first, for one visitor; or a table of rows. Its users take the place of
                the model's, and are known by those rows alone.
            allow: Only these items: ids or titles, or a table of them. A table of user and item, or a dict from each
                user to their items, applies to each user.
            deny: Never these items, given likewise.
            where: Conditions on the item table's columns, as in `{"brand": ["a", "b"], "price": {"max": 20}}`.
            max_per: The most items in a list with one value of a column, as in `{"brand": 2}`.
            diversity: From 0 to 1, how much score to give up for variety within a list.
            items: A fresh item table, whose columns and titles override the model's.
            exclude_seen: Whether to leave out a user's own items. It does, unless the model predicts repeats.
            time: The moment to score at, as Unix seconds, a datetime or ISO text.
            context: Values of `data.columns.context`, as in `{"device": "phone"}`.

        Returns:
            The columns user, rank, item, score and source, and title if there are titles. A user whom the model does
            not know gets a list that is not personal, and a `source` other than "model".
        """
        users = users if users is None else as_list(users)
        if allow is None and (users is not None or history is None):
            rows = len(self.users if users is None else users) * checked_k(k, len(self.items))
            remedy = "Use recommend_in_batches, or a smaller k."
            require_memory(LIST_ROW_BYTES * rows, f"A table of {rows:,} recommendations", remedy)
        rules = {"allow": allow, "deny": deny, "where": where, "max_per": max_per, "diversity": diversity}
        others = {"history": history, "items": items, "exclude_seen": exclude_seen, "time": time}
        parts = list(self.recommend_in_batches(users, k, context=context, **rules, **others))
        return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)

    def recommend_in_batches(
        self, users: Any = None, k: int = 10, *, rows_at_once: int = lists.ROWS_AT_ONCE, **keywords: Any
    ) -> Iterator[pd.DataFrame]:
        """`recommend`, with the same arguments, as tables of about `rows_at_once` rows."""
        return map(as_frame, lists.recommend(self._served, users, k, rows_at_once=rows_at_once, **keywords))

    def predict(self, pairs: Any) -> pd.DataFrame:
        """Score given pairs.

        Args:
            pairs: A table, or a list of (user, item) or (user, item, time). A table may have columns of context.

        Returns:
            The columns user, item, score and source, in the same order. For an id that the model does not know,
            `source` names the fallback.
        """
        with self._served.on_its_threads():
            return as_frame(questions.predict(self._served, pairs))

    def similar(self, item: Any = None, k: int = 10, *, user: Any = None) -> pd.DataFrame:
        """The items most like an item, or the users most like a user.

        Args:
            item: An id or a title.
            k: How many to list.
            user: An id, in place of `item`.

        Returns:
            The columns item or user, score, and title if there are titles. The score is the cosine of the embeddings,
            times n / 10 for a neighbour with only n < 10 rows.
        """
        with self._served.on_its_threads():
            return as_frame(questions.similar(self._served, item, k, user=user))

    def explain(self, user: Any, item: Any, *, time: Any = None) -> pd.DataFrame:
        """Break a pair's score into parts that add up to it, before any sigmoid or clipping.

        Args:
            user: An id.
            item: An id or a title.
            time: As for `recommend`.

        Returns:
            The columns part, contribution, and title if there are titles. A part is an item in the user's history,
            the largest first, or the name of a term.
        """
        with self._served.on_its_threads():
            return as_frame(questions.explain(self._served, user, item, time=time))

    def audience(self, item: Any, k: int = 100, *, exclude_seen: bool | None = None, time: Any = None) -> pd.DataFrame:
        """The users who score an item highest: whom to tell about it.

        Args:
            item: An id or a title.
            k: How many users to list.
            exclude_seen: Whether to leave out those who have the item. It does, unless the model predicts repeats.
            time: As for `recommend`.

        Returns:
            The columns user, rank and score.
        """
        with self._served.on_its_threads():
            return as_frame(questions.audience(self._served, item, k, exclude_seen=exclude_seen, time=time))

    def evaluate(self, rows: Any, **rules: Any) -> dict[str, float]:
        """Measure the model on new rows. Pairs that it trained on are dropped and counted.

        Args:
            rows: A table like the training data.
            rules: `allow`, `deny`, `where`, `max_per`, `diversity` and `items`, as for `recommend`.

        Returns:
            The test metrics. With rules, only those that are measured on the lists.
        """
        return evaluate(self._served, rows, **rules)

    def update(
        self, rows: Any = None, *, items: Any = None, users: Any = None, epochs: int | None = None, seed: int = 1
    ) -> Recommender:
        """Take in new rows, with their new users and items, and train briefly from this model.

        Args:
            rows: A table like the training data. One that is empty, or that an earlier update took, adds nothing.
            items: A fresh item table, whose titles and columns the new model keeps. If the model has learnt from
                features, it scores the table's new items at once. Without `rows`, nothing is trained.
            users: A fresh user table, likewise.
            epochs: By default, a small share of the first training's.
            seed: For the training.

        Returns:
            The new model, or this one if there is nothing new.
        """
        contents = updated(self._served, rows, Tables(items, users), epochs, seed)
        return self if contents is None else self._revised(contents)

    def forget(self, users: Any = (), *, items: Any = ()) -> Recommender:
        """Remove users' ids, rows and own parameters, and items' ids, titles, columns and rows.

        Args:
            users: One id or several. Those that the model does not have are noted, and skipped.
            items: Likewise, by id or title.

        Returns:
            The new model. Its other parameters keep what they learnt.
        """
        return self._revised(without(self._served, users, items))

    def _revised(self, contents: Contents) -> Recommender:
        revised = Recommender(contents, self.threads, self.device)
        revised._origin, revised._is_revised = self._origin, True
        return revised

    def export(self, folder: str | os.PathLike, *, time: Any = None) -> None:
        """Write users.parquet and items.parquet to `folder`. Their vectors rank by inner product as the model does."""
        with self._served.on_its_threads():
            export_vectors(self._served, Path(folder).expanduser(), time)

    def inspect(self) -> dict[str, Any]:
        """The format version, settings, metrics, item columns and tensors of the model's file."""
        return self._served.stored.describe()

    def save(self, path: str | os.PathLike) -> None:
        """Write one file that `penchant.load` opens. It includes every user's history.

        Args:
            path: A file, or a folder to put model.safetensors in. The result of `update` or `forget` will not replace
                the file that it was loaded from if another job has changed that file meanwhile.
        """
        save(self._served.stored, path, self._origin, only_if_unchanged=self._is_revised)
