"""Splits an inner product p·q among the items of the user's history. `history` holds those items' factors."""

import numpy as np
from numpy import ndarray

Parts = dict[str | int, float]


def by_least_squares(
    p: ndarray, q: ndarray, items: ndarray, history: ndarray, prior: ndarray, weights: ndarray, targets: ndarray
) -> Parts:
    """Where p solves (prior + Σ weight·y yᵀ) p = Σ target·y, each item gives target · qᵀ(that matrix)⁻¹y."""
    shares = targets * (history @ np.linalg.solve(prior + history.T @ (weights[:, None] * history), q))
    return _listed(items[targets > 0], shares[targets > 0]) | {"remainder": float(p @ q - shares.sum())}


def by_ridge_fit(p: ndarray, q: ndarray, items: ndarray, history: ndarray, average: ndarray) -> Parts:
    """The average user's score, plus each item's part in a ridge fit of p − `average` on the history."""
    gramian = history.T @ history
    gramian += np.eye(len(p), dtype=p.dtype) * (gramian.trace() / len(p) + 1e-6)
    shares = history @ np.linalg.solve(gramian, p - average) * (history @ q)
    rest = {"average user": float(average @ q), "remainder": float((p - average) @ q - shares.sum())}
    return _listed(items, shares) | rest


def _listed(items: ndarray, shares: ndarray) -> Parts:
    return dict(zip(items.tolist(), shares.tolist(), strict=True))
