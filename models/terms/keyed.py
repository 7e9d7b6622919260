"""Converts features, which name their parameters by key, to entries, which name rows of a table."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from penchant import kernels
from penchant.kernels import Sparse
from penchant.kernels.features import Entries, Sets
from penchant.models.terms import Feature
from penchant.models.terms.base import KEY_BITS

FEW_EXAMPLES = 4096


class Keyed(NamedTuple):
    """Entries whose rows are places in `keys`."""

    entries: Entries
    keys: Tensor


class KeySet:
    """Collects distinct keys. Each feature's are sorted apart, since a sort takes several copies of its keys."""

    def __init__(self, no_keys: Tensor) -> None:
        self.no_keys = no_keys
        self.by_feature: dict[int, list[Tensor]] = {}

    def add(self, keys: Tensor) -> None:
        """Take keys of one feature. New ones are merged in once they outnumber the old."""
        if len(keys):
            parts = self.by_feature.setdefault(int(keys[0]) >> KEY_BITS, [])
            parts.append(kernels.distinct(keys)[0])
            if sum(map(len, parts)) > 2 * len(parts[0]):
                self._merge(parts)

    def sorted(self) -> Tensor:
        """All the keys, which leave the set."""
        merged = [self._merge(self.by_feature.pop(feature)) for feature in sorted(self.by_feature)]
        return torch.cat([self.no_keys, *merged])

    @staticmethod
    def _merge(parts: list[Tensor]) -> Tensor:
        parts[:] = [torch.cat(parts)]  # which frees them before the sort
        kernels.return_freed_memory()
        parts[:] = [kernels.sorted_distinct(parts[0])]
        return parts[0]


def keyed(features: list[tuple[Feature, int]], examples: int) -> Keyed | None:
    """Gathers features, each with its kind, by example."""
    if not features:
        return None
    owners, values = (torch.cat([getattr(feature, name) for feature, _ in features]) for name in ("examples", "values"))
    kinds = torch.cat([torch.full_like(feature.values, kind, dtype=torch.uint8) for feature, kind in features])
    # One feature's keys hash within the cache, where all of them together would not.
    spread = kernels.in_parallel if examples > FEW_EXAMPLES else map
    found = list(spread(kernels.distinct, [feature.keys for feature, _ in features]))
    starts = accumulate((len(keys) for keys, _ in found), initial=0)
    places = torch.cat([places.add_(start) for (_, places), start in zip(found, starts, strict=False)])
    keys = torch.cat([keys for keys, _ in found])
    indptr, (places, values, kinds) = kernels.group_by(owners, examples, places, values, kinds)
    return Keyed(Entries(Sparse(indptr, places), values, kinds), keys)


def looked_up(part: Keyed | None, table_keys: Tensor) -> Entries | None:
    """The entries whose keys are among the sorted `table_keys`."""
    if part is None or not len(table_keys):
        return None
    (matrix, values, kinds), keys = part
    rows = torch.searchsorted(table_keys, keys, out_int32=True).clamp_(max=len(table_keys) - 1)
    matrix, known = Sparse(matrix.indptr, rows.index_select(0, matrix.indices)), table_keys[rows] == keys
    if known.all():
        return Entries(matrix, values, kinds)
    known = known.index_select(0, part.entries.rows.indices)
    return Entries(matrix.where(known), values[known], kinds[known])


def numbered_afresh(parts: list[Keyed | None], no_keys: Tensor) -> tuple[Entries | None, Tensor]:
    """The parts end to end, and the sorted keys of a table with a row for each key that occurs."""
    keys = kernels.sorted_distinct(torch.cat([no_keys, *(part.keys for part in parts if part)]))
    return joined_entries([looked_up(part, keys) for part in parts]), keys


def joined_entries(parts: Sequence[Entries | None]) -> Entries | None:
    if not any(parts):
        return None
    rows, values, kinds = zip(*filter(None, parts), strict=True)
    return Entries(Sparse.stack(rows), torch.cat(values), torch.cat(kinds))


def joined_sets(parts: list[Sets]) -> Sets | None:
    if not parts:
        return None
    return parts[0]._replace(
        chosen=torch.cat([part.chosen for part in parts]), skipped=torch.cat([part.skipped for part in parts])
    )
