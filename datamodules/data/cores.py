"""k-core filtering."""

import numpy as np
import torch
from numpy import ndarray

from penchant import kernels
from penchant.kernels import Sparse


def k_core(by_user: Sparse, items: int, least: tuple[int, int]) -> tuple[ndarray, ndarray]:
    """Masks of the users and items in the k-core. `least` is the fewest pairs for a user, and for an item.

    A round looks only at the pairs of those just removed, so a long chain of removals stays cheap.
    """
    users = len(by_user.counts)
    indptr, [owners] = kernels.group_by(by_user.indices, items, by_user.rows)
    graph = Sparse.stack([Sparse(by_user.indptr, by_user.indices + users), Sparse(indptr, owners)])
    spare = graph.counts.numpy() - np.repeat(least, [users, items])
    leaving = np.flatnonzero(spare < 0)
    while len(leaving):
        partners, losses = np.unique(graph.take(torch.from_numpy(leaving))[0].indices.numpy(), return_counts=True)
        leaving = partners[(spare[partners] >= 0) & (spare[partners] < losses)]
        spare[partners] -= losses
    return spare[:users] >= 0, spare[users:] >= 0
