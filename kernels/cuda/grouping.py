"""Sorting by key."""

import torch
from torch import Tensor


def group_by(keys: Tensor, groups: int, *columns: Tensor) -> tuple[Tensor, list[Tensor]]:
    ordered, order = keys.sort(stable=True)
    indptr = torch.searchsorted(ordered, torch.arange(groups + 1, dtype=keys.dtype, device=keys.device))
    return indptr, [column[order] for column in columns]


def distinct(keys: Tensor) -> tuple[Tensor, Tensor]:
    found, places = keys.unique(return_inverse=True)
    return found, places.int()


def sorted_distinct(keys: Tensor) -> Tensor:
    return keys.unique()
