"""Builds each item's set of ancestors from the parent columns of the item table."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import pandas as pd
import torch

from penchant.datamodules.data.ids import Ids
from penchant.datamodules.data.items import Taxonomy
from penchant.datamodules.reading.header import CATEGORIES, stem
from penchant.errors import InputError
from penchant.kernels import Sparse

MAX_ANCESTORS = 1000
SEPARATE_IDS = "If each parent column has ids of its own, set data.item_columns.shared_ids=false."


def build_taxonomy(listed_ids: Ids, columns: dict[str, pd.Series], shared_ids: bool | None, items: Ids) -> Taxonomy:
    """Find the ancestors of `items`.

    Args:
        listed_ids: The ids in the item table.
        columns: For each parent column, its parents, indexed by their child's number among `listed_ids`.
        shared_ids: Whether a parent with an item's id is that item. None decides from the ids.
        items: The model's items.
    """
    children = listed_ids.text.to_pylist()
    parents = defaultdict(list)
    for column, named in columns.items():
        own_ids = shared_ids is False or (
            shared_ids is None and stem(column) in CATEGORIES and not named.str.isdigit().all()
        )
        for child, parent in named.items():
            parents[children[child]].append(f"{column}={parent}" if own_ids else parent)
    try:
        top_down = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise InputError(f"The taxonomy has a cycle: {' → '.join(reversed(error.args[1]))}. {SEPARATE_IDS}") from None
    if shared_ids is None:
        _refuse_clashing_numbers(children, columns)
    nodes = sorted({parent for listed in parents.values() for parent in listed})
    number = {node: n for n, node in enumerate(nodes)}
    lineage: dict[str, set[int]] = {}
    level: dict[str, int] = {}
    for name in top_down:
        above = parents.get(name, [])
        lineage[name] = set().union(*(lineage[parent] for parent in above), [number[name]] if name in number else [])
        level[name] = 1 + max((level[parent] for parent in above), default=-1)
        if len(lineage[name]) > MAX_ANCESTORS:
            raise InputError(
                f"{name} has more than the limit of {MAX_ANCESTORS:,} ancestors. Check data.item_columns.parents."
            )
    names = items.text.to_pylist()
    listed = [sorted(lineage.get(name, ())) for name in names]
    flat = torch.tensor([node for each in listed for node in each], dtype=torch.int32)
    levels = torch.tensor([level.get(name, 0) for name in names], dtype=torch.int32)
    return Taxonomy(
        Sparse.from_counts(torch.tensor(list(map(len, listed))), flat), torch.from_numpy(items.find(nodes)), levels
    )


def _refuse_clashing_numbers(children: list[str], columns: dict[str, pd.Series]) -> None:
    """Refuse a number that names two kinds of thing, such as track 7 and album 7, which would be taken for one."""
    taken: set[str] = set()
    for column, named in columns.items():
        if stem(column) in ("parent", "parents"):
            continue
        if clashes := set(named[named.str.isdigit()]) & (taken | {children[child] for child in named.index}):
            raise InputError(
                f"In the item table, {column} {min(clashes)} has the id of another kind of thing. {SEPARATE_IDS} "
                "If an id always means one thing, set it to true."
            )
        taken |= set(named)
