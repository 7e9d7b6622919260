"""The primitives that all models share: tensors in, tensors out.

Each has a Numba version in cpu/, which documents it, and a twin of the same name in cuda/.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from torch import Tensor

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
from penchant.kernels.cpu import sparse_product as _sparse_product
from penchant.kernels.cpu import sparse_top_k as _sparse_top_k
from penchant.kernels.cpu import top_k as _top_k
from penchant.kernels.cpu.threads import in_parallel as in_parallel
from penchant.kernels.memory import in_pieces as in_pieces
from penchant.kernels.memory import moved as moved
from penchant.kernels.memory import new_table as new_table
from penchant.kernels.memory import return_freed_memory as return_freed_memory
from penchant.kernels.memory import seeded_generator as seeded_generator
from penchant.kernels.sparse import Sparse as Sparse
from penchant.kernels.twins import PRIMITIVES, cuda_twin, require_agreement

MAX_HISTORY = 5000  # for `item_neighbors`, whose cost is the sum of the squares of the histories' lengths


def choose(primitive: Callable, first: Any) -> Callable:
    """The one place where the device picks the code."""
    tensor = first if isinstance(first, Tensor) else first[0]
    if not tensor.is_cuda:
        return primitive
    require_agreement(tensor.device, primitive.__name__)
    return cuda_twin(primitive)


def _by_device[**Arguments, Result](primitive: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    PRIMITIVES[primitive.__name__] = primitive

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
_exact_neighbors = _by_device(_item_neighbors.item_neighbors)
gibbs_sweep = _by_device(_gibbs_sweep.gibbs_sweep)
sparse_product = _by_device(_sparse_product.sparse_product)
sparse_top_k = _by_device(_sparse_top_k.sparse_top_k)
forest = _by_device(_forest.forest)

distinct = _by_device(_grouping.distinct)
sorted_distinct = _by_device(_grouping.sorted_distinct)
fill_uniform = _by_device(_random.fill_uniform)
find = _by_device(_lookup.find)
group_by = _by_device(_grouping.group_by)
shuffle_rows = _by_device(_shuffle.shuffle_rows)


def transposed(matrix: Sparse, columns: int, values: Tensor) -> tuple[Sparse, Tensor]:
    indptr, (rows, values) = group_by(matrix.indices, columns, matrix.rows, values)
    return Sparse(indptr, rows), values


def item_neighbors(
    by_user: Sparse, user_values: Tensor, by_item: Sparse, item_values: Tensor, k: int, shrinkage: float, pearson: bool
) -> tuple[Tensor, Tensor]:
    """As in cpu/item_neighbors.py, but a user with over `MAX_HISTORY` items counts as several users with fewer."""
    if (by_user.counts > MAX_HISTORY).any():
        by_user = by_user.split_rows(MAX_HISTORY)
        by_item, item_values = transposed(by_user, len(by_item.counts), user_values)
    return _exact_neighbors(by_user, user_values, by_item, item_values, k, shrinkage, pearson)
