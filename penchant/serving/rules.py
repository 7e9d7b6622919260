"""Business rules, read and checked: which items a list may hold, how many of a kind, and how varied it is."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from penchant.datamodules.data.ids import Ids
from penchant.errors import InputError
from penchant.serving.arguments import is_id
from penchant.serving.catalog import Catalog
from penchant.serving.csr import Csr
from penchant.serving.reranking import Diversity, Quotas
from penchant.serving.served import ServedModel
from penchant.serving.where import satisfying
lazy from penchant.datamodules.reading.queries import read_item_filter

TABLE_SUFFIXES = ".csv", ".tsv", ".txt", ".parquet", ".jsonl", ".xlsx", ".gz"

log = logging.getLogger(__name__)


class ItemsByUser(NamedTuple):
    users: Ids
    items: Csr

    def of(self, asked: Sequence[Any] | ndarray | pa.Array) -> Csr:
        """A row for each of these ids, empty for one that is not listed."""
        return self.items.take(self.users.find(asked))


@dataclass(frozen=True)
class Rules:
    catalog: Catalog
    allowed: ndarray | None  # a mask of the items that anyone may get, or None for all
    allow: ItemsByUser | None
    deny: ItemsByUser | None
    quotas: Quotas | None
    diversity: Diversity | None


def read_rules(
    served: ServedModel,
    *,
    allow: Any = None,
    deny: Any = None,
    where: Any = None,
    max_per: Any = None,
    diversity: Any = 0,
    items: Any = None,
) -> Rules:
    """The arguments are those of `Recommender.recommend`. A rule that leaves no item at all is an error."""
    catalog, allowed = served.catalog_with(items), served.listable
    by_user: dict[str, ItemsByUser] = {}

    def narrowed(mask: ndarray, rule: str) -> ndarray:
        if not (remaining := mask if allowed is None else allowed & mask).any():
            beside = ", beside the other rules" * bool((mask & served.known_items).any())
            raise InputError(f"{rule} leaves no item to recommend{beside}.")
        return remaining

    for name, condition in _mapping(where, "where", '{"price": {"max": 20}}').items():
        mask = satisfying(catalog.column(name, "where"), condition, name)
        allowed = narrowed(mask, f"where {name}: {str(condition)[:80]}")
    for name, source in (("deny", deny), ("allow", allow)):
        if source is not None:
            numbers, table = _read_filter(served, catalog, source, name)
            named = np.zeros(len(catalog), bool)
            named[numbers] = True
            if table is not None:
                by_user[name] = table
            if table is None or name == "allow":
                allowed = narrowed(named if name == "allow" else ~named, name)
    quotas = _quotas(catalog, _mapping(max_per, "max_per", '{"brand": 2}'), allowed)
    return Rules(catalog, allowed, by_user.get("allow"), by_user.get("deny"), quotas, _diversity(served, diversity))


def _mapping(value: Any, name: str, example: str) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{name}= takes a dict of columns, such as {example}, but got {str(value)[:80]}.")
    return value or {}


def _read_filter(served: ServedModel, catalog: Catalog, source: Any, name: str) -> tuple[ndarray, ItemsByUser | None]:
    """Every item that `allow` or `deny` names and, if it has a user column, each user's."""
    if isinstance(source, str) and len(catalog.matching([source])[1]):
        source = [source]  # an item comes before a file of the same name
    elif isinstance(source, str) and source.lower().endswith(TABLE_SUFFIXES) and not os.path.isfile(source):  # noqa: PTH113
        raise InputError(f"{name} is {source}, which is neither a file nor an item.")
    if not (isinstance(source, list) and all(each is not None and is_id(each) for each in source)):
        source = read_item_filter(source, served.reading, name)
    names = source if isinstance(source, list) else source.items.values
    places, numbers = catalog.matching(names)
    if len(names) and not len(numbers):
        problem = f"The model has none of the items in {name}, such as {names[0]}."
        if name == "allow":
            raise InputError(problem)
        log.warning(problem)
    if isinstance(source, list):
        return numbers, None
    matches = Csr.from_pairs(places, numbers, len(names)).take(source.rows.items)
    pairs = Csr.from_pairs(source.rows.users[matches.rows], matches.indices, len(source.users))
    return numbers, ItemsByUser(source.users, pairs)


def _quotas(catalog: Catalog, max_per: Mapping[Any, Any], allowed: ndarray | None) -> Quotas | None:
    for name, limit in max_per.items():
        if not isinstance(limit, Integral) or isinstance(limit, bool) or limit < 1:
            raise InputError(f"max_per has {limit} for {name}. It should be a whole number of at least 1.")
    columns = [(catalog.groups(name), min(int(limit), len(catalog))) for name, limit in max_per.items()]
    return Quotas(columns, allowed) if columns else None


def _diversity(served: ServedModel, weight: Any) -> Diversity | None:
    if weight is not None and not (isinstance(weight, Real) and 0 <= float(weight) <= 1):
        raise InputError(f"diversity={weight} is not valid: it should be a number from 0 to 1.")
    return Diversity(float(weight), served.item_likeness.directions) if weight else None
