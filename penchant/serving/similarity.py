"""The cosine of embeddings, for `similar` and `diversity`."""

import numpy as np
from numpy import ndarray
lazy from scipy.sparse import csr_array
lazy from sklearn.utils.extmath import randomized_svd

from penchant.serving.csr import Csr
from penchant.serving.search import best_of
from penchant.storage.stored import Stored

FULL_SUPPORT = 10  # rows, from which an embedding is trusted in full
FEATURE_SUPPORT = 5  # having features counts as this many rows
NOISE = 1e-6  # a vector this much shorter than the longest has shrunk to rounding, and has no direction
STAND_IN_FACTORS = 32


class Similarity:
    """`trust`, from 0 to 1, scales each neighbour's cosine."""

    def __init__(self, embeddings: ndarray, trust: ndarray | float = 1.0) -> None:
        norms = np.sqrt(np.vecdot(embeddings, embeddings))
        self.embeddings, self.inverse_norms = embeddings, (norms > NOISE * norms.max()) / norms.clip(min=1e-30)
        self.weights = (self.inverse_norms * trust).astype(np.float32)
        self.candidates = np.flatnonzero(self.weights)

    @classmethod
    def of(cls, stored: Stored, side: str) -> Similarity | None:
        """With significance weighting (Herlocker et al. 1999).

        An item with one user points just where that user does, so by plain cosine such items crowd out all others.
        """
        if (embeddings := stored.serving_array(f"{side}_embeddings")) is None:
            return None
        support = stored.serving_array(f"{side}_support")
        if (
            f"{side}_features.values" in stored.arrays
            and (described := stored.serving_array(f"described_{side}s")) is not None
        ):
            support = support + FEATURE_SUPPORT * described
        trust = np.minimum(support / FULL_SUPPORT, 1)
        if side == "item" and "facts.features" in stored.arrays:  # these embeddings were given, and not learnt
            trust = np.maximum(trust, stored.serving_array("described_items"))
        return cls(embeddings, trust)

    @classmethod
    def of_shared_users(cls, seen: Csr, item_count: int) -> Similarity:
        """For a model with no embeddings: those of a truncated SVD of who has what."""
        entries = np.ones(len(seen.indices), np.float32), seen.indices, seen.indptr
        matrix = csr_array(entries, (len(seen.indptr) - 1, item_count))
        _, strengths, directions = randomized_svd(matrix, STAND_IN_FACTORS, n_iter=2, random_state=0)
        return cls(np.ascontiguousarray(directions.T * strengths))

    def directions(self, numbers: ndarray) -> ndarray:
        """Their unit vectors."""
        return self.embeddings[numbers] * self.inverse_norms[numbers][..., None]

    def nearest(self, number: int, k: int) -> tuple[ndarray, ndarray]:
        """The `k` others of highest weighted cosine, and those scores."""
        scores = self.embeddings @ self.directions(np.array(number)) * self.weights
        numbers, scores = best_of(self.candidates, scores[self.candidates], k + 1)
        return numbers[numbers != number][:k], scores[numbers != number][:k]
