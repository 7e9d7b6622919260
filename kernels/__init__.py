"""The primitives that all models share: tensors in, tensors out.

Each has a Numba version in cpu/, which documents it, and a twin of the same name in cuda/.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import torch

from penchant.kernels.cpu import feature_sgd as _feature_sgd
from penchant.kernels.cpu import forest as _forest
from penchant.kernels.cpu import gibbs_sweep as _gibbs_sweep
from penchant.kernels.cpu import grouping as _grouping
from penchant.kernels.cpu import item_neighbors as _item_neighbors
from penchant.kernels.cpu import least_squares as _least_squares
from penchant.kernels.cpu import lookup as _lookup
from penchant.kernels.cpu import pairwise_sgd as _pairwise_sgd
from penchant.kernels.cpu import random as _random
from penchant.kernels.cpu import sampling as _sampling
from penchant.kernels.cpu import shuffle as _shuffle
from penchant.kernels.cpu import sparse_top_k as _sparse_top_k
from penchant.kernels.cpu import top_k as _top_k
from penchant.kernels.cpu.threads import in_parallel as in_parallel
from penchant.kernels.memory import in_pieces as in_pieces
from penchant.kernels.memory import moved as moved
from penchant.kernels.memory import new_table as new_table
from penchant.kernels.sparse import Sparse as Sparse


def cuda_twin(primitive: Callable) -> Callable:
    """Imported on first use, since a CPU build of torch has no Triton."""
    return getattr(import_module(primitive.__module__.replace(".cpu.", ".cuda.")), primitive.__name__)


def choose(primitive: Callable, first: Any) -> Callable:
    """The one place where the device picks the code."""
    tensor = first if isinstance(first, torch.Tensor) else first[0]
    return cuda_twin(primitive) if tensor.is_cuda else primitive


def _by_device[**Arguments, Result](primitive: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(primitive)
    def dispatch(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return choose(primitive, arguments[0])(*arguments, **keywords)

    return dispatch


least_squares = _by_device(_least_squares.least_squares)
pairwise_sgd = _by_device(_pairwise_sgd.pairwise_sgd)
feature_sgd = _by_device(_feature_sgd.feature_sgd)
sample_triples = _by_device(_sampling.sample_triples)
catalogue = _by_device(_top_k.catalogue)
top_k = _by_device(_top_k.top_k)
item_neighbors = _by_device(_item_neighbors.item_neighbors)
gibbs_sweep = _by_device(_gibbs_sweep.gibbs_sweep)
sparse_top_k = _by_device(_sparse_top_k.sparse_top_k)
forest = _by_device(_forest.forest)

distinct = _by_device(_grouping.distinct)
sorted_distinct = _by_device(_grouping.sorted_distinct)
fill_uniform = _by_device(_random.fill_uniform)
find = _by_device(_lookup.find)
group_by = _by_device(_grouping.group_by)
shuffle_rows = _by_device(_shuffle.shuffle_rows)


def transposed(matrix: Sparse, columns: int, values: torch.Tensor) -> tuple[Sparse, torch.Tensor]:
    indptr, (rows, values) = group_by(matrix.indices, columns, matrix.rows, values)
    return Sparse(indptr, rows), values
