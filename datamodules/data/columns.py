"""Passes over a column of interactions that never hold all of it, if it is spilled to a file."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from penchant.datamodules.data import spill


def is_spilled(column: Tensor) -> bool:
    return column.is_cpu and spill.is_spilled(column.data_ptr())


def spilled(parts: Iterable[Tensor]) -> Tensor:
    return torch.from_numpy(spill.spilled(part.numpy() for part in parts))


def pieces(column: Tensor, size: int | None = None) -> Iterator[Tensor]:
    """A column that is in memory is one piece."""
    return spill.pieces(column, size) if is_spilled(column) else iter([column])


def joined(parts: Iterable[Tensor], source: Tensor) -> Tensor:
    """The results for each piece or block of `source`, end to end. They are spilled if it is."""
    if is_spilled(source):
        return spilled(parts)
    [whole] = parts
    return whole


def sample(column: Tensor, most: int) -> Tensor:
    """Up to `most` evenly spaced elements."""
    step = len(column) // most + 1
    return torch.cat([piece[::step].clone() for piece in pieces(column, step * (spill.PIECE // step + 1))])


def largest(column: Tensor, count: int = 1) -> Tensor:
    """The `count` largest elements, in falling order."""
    best = column[:0]
    for piece in pieces(column):
        best = torch.cat([best, piece.topk(min(count, len(piece))).values if count > 1 else piece.max()[None]])
        best = best.sort(descending=True).values[:count]
    return best
