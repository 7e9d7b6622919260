"""The baseline for items with no rows: each user's ridge regression from item features to what they chose."""

from functools import cached_property

import numpy as np
import scipy.linalg
import torch
from scipy.sparse import csr_array
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.features.matrix import FeatureMatrix
from penchant.kernels import Sparse, moved
from penchant.kernels.dense import dense_top_k

MAX_FEATURES = 2048  # only the most common are kept, so that one dense solve is enough
RIDGE = 0.3
SCORES_AT_ONCE = 2**23


class ContentBaseline:
    """A `Scorer` that knows each item by its features alone."""

    def __init__(self, data: Interactions, features: FeatureMatrix) -> None:
        matrix, (indptr, indices) = features.to_scipy(), moved(data.positives, "cpu")
        trained = (data.item_counts > 0).numpy(force=True)
        holders = np.bincount(matrix[trained].indices, minlength=matrix.shape[1])
        self.items = matrix[:, np.argsort(-holders, kind="stable")[:MAX_FEATURES]]
        self.trained = self.items[trained]
        entries = np.ones(len(indices), np.float32), indices.numpy(), indptr.numpy()
        self.chosen = csr_array(entries, (data.user_count, data.item_count))

    @cached_property
    def inverse(self) -> np.ndarray:
        gramian = (self.trained.T @ self.trained).toarray().astype(np.float64)
        return scipy.linalg.inv(gramian + RIDGE * np.eye(len(gramian)), assume_a="pos").astype(np.float32)

    def _user_weights(self, users: Tensor) -> np.ndarray:
        return self.chosen[users.numpy(force=True)] @ self.items @ self.inverse

    def predict(
        self, users: Tensor, items: Tensor, times: Tensor | None = None, contexts: Tensor | None = None
    ) -> Tensor:
        scores = self.items[items.numpy(force=True)].multiply(self._user_weights(users)).sum(1)
        return torch.as_tensor(scores, device=users.device)

    def score_all(self, users: Tensor) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray((self.items @ self._user_weights(users).T).T), device=users.device)

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        parts = users.split(SCORES_AT_ONCE // max(self.items.shape) + 1)
        lists = [dense_top_k(self.score_all(part), k, seen.take(part)[0], allowed) for part in parts]
        return torch.cat([items for items, _ in lists]), torch.cat([scores for _, scores in lists])
