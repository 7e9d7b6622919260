"""The product of two sparse matrices, in torch."""

from penchant.kernels.sparse import Sparse

sparse_product = Sparse.times_sparse
