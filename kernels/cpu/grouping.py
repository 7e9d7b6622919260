"""A threaded counting sort, behind sparse matrices, their transposes and the SGD schedules."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from penchant.kernels.cpu.jit import kernel
from penchant.kernels.cpu.threads import even_spans, in_parallel


def group_by(keys: Tensor, groups: int, *columns: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Sort columns by a key in `range(groups)`, stably. Returns the groups' offsets and the columns."""
    spans = even_spans(len(keys), per_thread=1)  # each span needs its own count of every group
    counts = np.zeros((len(spans), groups + 16), np.int64)  # padded, so that threads share no cache line
    in_parallel(lambda part: _count(keys.numpy(), counts[part], *spans[part]), range(len(spans)))
    indptr = np.concatenate([[0], counts.sum(0).cumsum()])
    starts = indptr[:-1] + counts.cumsum(0) - counts

    def reorder(column: Tensor) -> Tensor:
        source, cursors = column.numpy(), starts.copy()
        target = np.empty_like(source)
        in_parallel(lambda part: _scatter(keys.numpy(), cursors[part], source, target, *spans[part]), range(len(spans)))
        return torch.from_numpy(target)

    return torch.from_numpy(indptr[: groups + 1]), [reorder(column) for column in columns]


@kernel
def _count(keys: np.ndarray, counts: np.ndarray, start: int, stop: int) -> None:
    for key in keys[start:stop]:
        counts[key] += 1


@kernel
def _scatter(
    keys: np.ndarray, cursors: np.ndarray, source: np.ndarray, target: np.ndarray, start: int, stop: int
) -> None:
    for n in range(start, stop):
        key = keys[n]
        target[cursors[key]] = source[n]
        cursors[key] += 1


def distinct(keys: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct keys in any order, and each key's int32 index among them. Hashing is faster than torch's sort."""
    coded = pa.array(keys.numpy()).dictionary_encode()
    return torch.tensor(coded.dictionary.to_numpy()), torch.tensor(coded.indices.to_numpy())


def sorted_distinct(keys: Tensor) -> Tensor:
    """The distinct keys, sorted. NumPy's sort is several times faster than torch's, and builds no index."""
    return torch.from_numpy(np.sort(keys.numpy())).unique_consecutive()
