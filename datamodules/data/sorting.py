"""Rows in the order of a sparse matrix: by user and then item. The repeats of a pair keep their order."""

import numpy as np
import torch
from numpy import ndarray

from penchant import kernels
from penchant.datamodules.data.rows import Rows


def by_pair(columns: dict[str, ndarray]) -> Rows:
    """Sort columns by user and item. The dict is changed a column at a time, so that large data is never held twice."""
    if not _in_order(columns["users"], columns["items"]):
        for key in ("items", "users"):
            keys, groups = torch.from_numpy(columns[key]), int(columns[key].max()) + 1
            for name in columns:
                column = columns[name]
                moved = torch.from_numpy(column) if column.ndim == 1 else torch.arange(len(column), device="cpu")
                moved = kernels.group_by(keys, groups, moved)[1][0]
                columns[name] = moved.numpy() if column.ndim == 1 else column[moved.numpy()]
    return Rows(**columns)


def _in_order(users: ndarray, items: ndarray) -> bool:
    return bool(np.all(users[1:] >= users[:-1]) and np.all((users[1:] > users[:-1]) | (items[1:] >= items[:-1])))
