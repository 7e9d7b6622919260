"""A model as the verbs see it: arrays that are ready at once, and a module that is restored only if one needs it."""

import logging
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from penchant.errors import InputError
from penchant.serving.catalog import Catalog
from penchant.serving.closed_forms import CLOSED_FORMS, RidgeFit
from penchant.serving.csr import Csr
from penchant.serving.scorer import Fallback, ModelScores, Scorer, VectorScores
from penchant.serving.search import ItemIndex
from penchant.storage.stored import Stored
lazy from penchant.datamodules.data.settings import DataSettings
lazy from penchant.datamodules.reading.item_table import read_items
lazy from penchant.datamodules.reading.queries import read_time
lazy from penchant.models.base.ranker import Ranker
lazy from penchant.serving.module_scores import ModuleScores
lazy from penchant.serving.similarity import Similarity
lazy from penchant.storage.model_file import Contents, from_stored, to_stored
lazy from penchant.training.devices import choose_device
lazy from penchant.training.global_state import thread_limit

log = logging.getLogger(__name__)


def _one_thread_after_fork() -> None:
    """A forked child has none of its parent's OpenMP threads, and would wait for them for ever."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_one_thread_after_fork)


class ServedModel:
    """It starts from a file's arrays or from a module, and makes the other when that is first needed."""

    def __init__(self, source: Stored | Contents, threads: int | None = None, device: Any = None) -> None:
        self.threads = threads
        self.device = "cpu" if device in (None, "cpu") else choose_device(device).type
        if isinstance(source, Stored) and "serving" in source.about:
            self.stored = source
        else:
            source = from_stored(source) if isinstance(source, Stored) else source  # a file of version 1 or 2
            self.contents = self._placed(source)
        self._source, self.users, self.items, self.metrics = source, source.users, source.items, source.metrics
        self._similarities: dict[str, Similarity | None] = {}

    @cached_property
    def stored(self) -> Stored:
        return to_stored(self.contents, self.module.ranker)

    @cached_property
    def contents(self) -> Contents:
        return self._placed(from_stored(self.stored))

    def _placed(self, contents: Contents) -> Contents:
        contents.model.place(choose_device(self.device))
        return contents

    @cached_property
    def module(self) -> ModuleScores:
        return ModuleScores(Ranker(self.contents.model))

    def on_its_threads(self) -> AbstractContextManager:
        return thread_limit(self.threads) if self.threads else nullcontext()

    @property
    def reading(self) -> DataSettings:
        return self._source.reading

    @property
    def about(self) -> dict[str, Any]:
        """What `penchant.storage.serving_arrays` recorded."""
        return self.stored.about["serving"]

    @property
    def has_times(self) -> bool:
        return "history.times" in self.stored.arrays

    def excludes_seen(self, asked: bool | None) -> bool:
        """By default a user's own items are left out, unless the model was trained to predict repeats."""
        return not self.stored.about["reading"].get("repeats") if asked is None else asked

    def cannot(self, verb: str) -> InputError:
        example = "ials" if self.about["feedback"] == "implicit" else "mf"
        return InputError(f"This model cannot {verb}. Use one that can, such as {example}.")

    @cached_property
    def catalog(self) -> Catalog:
        stored = self.stored
        return Catalog(self.items, stored.titles, lambda: stored.columns)

    def catalog_with(self, item_table: Any) -> Catalog:
        """The catalog, with a fresh item table if one is given."""
        return (
            self.catalog
            if item_table is None
            else self.catalog.with_table(read_items(item_table, self.reading, is_later=True))
        )

    def with_item_table(self, item_table: Any) -> ServedModel:
        """The same model, whose every answer uses a fresh item table."""
        other = copy(self)
        other.catalog = self.catalog_with(item_table)
        return other

    def in_context(self, codes: ndarray) -> ServedModel:
        """The same model, whose every answer is for one row of hashed context."""
        scorer, module, other = self.scorer, self.module.in_context(codes), copy(self)
        other.module, other.vectors, other.closed_form = module, None, None
        other.scorer = replace(scorer, model=module)
        return other

    @cached_property
    def seen(self) -> Csr:
        return Csr(self.stored.arrays["history.indptr"], self.stored.arrays["history.indices"])

    @cached_property
    def seen_or_unrated(self) -> Csr:
        """What `exclude_seen` leaves out: the history, and items that a user had but did not rate."""
        arrays = self.stored.arrays
        if "unlabeled.indptr" not in arrays:
            return self.seen
        unrated = Csr(arrays["unlabeled.indptr"], arrays["unlabeled.indices"])
        return self.seen.with_pairs(unrated.rows, unrated.indices)

    @cached_property
    def known_items(self) -> ndarray:
        """A mask of the items that the model has learnt anything about. The others' weights are arbitrary."""
        learnt = (self.stored.serving_array("item_counts") > 0) | self.stored.serving_array("described_items")
        return learnt & self.items.values.is_valid().to_numpy(zero_copy_only=False)

    @cached_property
    def cold_items(self) -> ndarray:
        """A mask of the items that are known by their features alone."""
        return self.known_items & (self.stored.serving_array("item_counts") == 0)

    @cached_property
    def cold_users(self) -> ndarray:
        described = self.stored.serving_array("described_users")
        return (np.diff(self.seen.indptr) == 0) & (False if described is None else described)

    @cached_property
    def listable(self) -> ndarray | None:
        """`known_items`, or None if that is all of them."""
        return None if self.known_items.all() else self.known_items

    @cached_property
    def vectors(self) -> VectorScores | None:
        """None if the model is no plain inner product."""
        array = self.stored.serving_array
        if array("item_vectors") is None:
            return None
        index = ItemIndex(array("item_vectors"))
        return VectorScores(array("user_vectors"), index, array("user_offsets"), self.about["scale"])

    @cached_property
    def closed_form(self) -> RidgeFit | None:
        return CLOSED_FORMS[name](self.stored) if (name := self.about["closed_form"]) else None

    @cached_property
    def scorer(self) -> Scorer:
        array, named = self.stored.serving_array, self.about["fallback"]
        others = ("unknown item", "unknown user and item") if named["default"] is None else ("user mean", "global mean")
        default = np.nan if named["default"] is None else named["default"]
        fallback = Fallback(array("fallback_items"), array("fallback_users"), default, (named["source"], *others))
        model: ModelScores = self.vectors if self.vectors and self.device == "cpu" else self.module
        known = (array("user_support") > 0) | self.cold_users, self.known_items
        return Scorer(self.users, self.seen_or_unrated, *known, self.cold_users, self.cold_items, model, fallback)

    def moment(self, time: Any) -> float | None:
        """`time=` as a number, or None if it cannot change a score."""
        if time is None:
            return None
        moment = read_time(time, self.reading.day_first)
        if not self.has_times or (self.about["feedback"] == "implicit" and not self.reading.calendar):
            log.warning("The time is not used: the model's data has no dates.")
            return None
        if not self.contents.model.can_score_at_a_time:
            if self.about["fallback"]["source"] != "trending":
                log.warning(f"The time is not used: {self.why_timeless}.")
                return None
            log.warning(f"The time changes only the list for strangers: {self.why_timeless}.")
        if self.about["feedback"] == "implicit" and moment < self._first_time:
            log.warning("The time is before all of the model's data. A plain number is in Unix seconds.")
        return moment

    @property
    def why_timeless(self) -> str:
        """For a model whose scores do not depend on the time."""
        if self.about["feedback"] != "implicit":
            return "this model has no term that depends on it, such as the date term of svdfeature"
        if self.contents.model.handles_time:
            return "this model scores as of the end of its data"
        return "this model has no recency or trend. Train it with model.half_life or model.trend"

    @cached_property
    def _first_time(self) -> float:
        return float(self.contents.model.data.timed_events.times.min())

    def module_at(self, moment: float | None) -> ModuleScores:
        return self.module if moment is None else self.module.at(moment)

    def scorer_at(self, moment: float | None) -> Scorer:
        if moment is None:
            return self.scorer
        module = self.module.at(moment)
        fallback = replace(self.scorer.fallback, item_scores=module.fallback_item_scores())
        return replace(self.scorer, model=module, fallback=fallback)

    def similarity(self, side: str) -> Similarity | None:
        """Of "user" or "item" embeddings, if the model has any."""
        if side not in self._similarities:
            self._similarities[side] = Similarity.of(self.stored, side)
        return self._similarities[side]

    @cached_property
    def item_likeness(self) -> Similarity:
        """What `diversity` measures. Every model has it."""
        return self.similarity("item") or Similarity.of_shared_users(self.seen, len(self.items))

    def user_number(self, user: Any) -> int:
        """Of a user whom the model knows."""
        [number] = self.users.find([user]).tolist()
        if number >= 0 and self.cold_users[number]:
            return number
        if number < 0 or self.seen.indptr[number] == self.seen.indptr[number + 1]:
            raise InputError(f"The model has no user {user}.")
        if not self.stored.serving_array("user_support")[number]:
            raise InputError(f"The user {user} has no positive rows, so the model has not learnt their taste.")
        return number

    def item_number(self, item: Any) -> int:
        """Of an item that the model knows, given by id or title."""
        if not self.known_items[number := self.catalog.number(item)]:
            raise InputError(f"The item {item} had no rows in training, so the model has learnt nothing about it.")
        return number
