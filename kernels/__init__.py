"""The primitives that all models share: tensors in, tensors out."""

from penchant.kernels.cpu.feature_sgd import feature_sgd
from penchant.kernels.cpu.grouping import distinct, group_by
from penchant.kernels.cpu.item_neighbors import item_neighbors
from penchant.kernels.cpu.least_squares import least_squares
from penchant.kernels.cpu.lookup import find
from penchant.kernels.cpu.pairwise_sgd import pairwise_sgd
from penchant.kernels.cpu.random import fill_uniform
from penchant.kernels.cpu.sampling import sample_triples
from penchant.kernels.cpu.shuffle import shuffle_rows
from penchant.kernels.cpu.threads import in_parallel
from penchant.kernels.cpu.top_k import Catalogue, catalogue, top_k
from penchant.kernels.memory import in_pieces, new_table
from penchant.kernels.sparse import Sparse

__all__ = [
    "Catalogue",
    "Sparse",
    "catalogue",
    "distinct",
    "feature_sgd",
    "fill_uniform",
    "find",
    "group_by",
    "in_parallel",
    "in_pieces",
    "item_neighbors",
    "least_squares",
    "new_table",
    "pairwise_sgd",
    "sample_triples",
    "shuffle_rows",
    "top_k",
]
