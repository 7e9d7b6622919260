import numpy as np

import penchant
from tests.support import plays


def test_scores_and_neighbours_follow_the_dense_formula():
    matrix = plays(60, 25)
    model = penchant.fit("itemknn", matrix, epochs=1, neighbors=6, shrinkage=2, user_damping=0.7, popularity=0.3)
    positives = (matrix.toarray() > 0).astype(float)
    weighted = positives.T @ (positives / positives.sum(1, keepdims=True) ** 0.7)
    shared = positives.T @ positives
    counts = positives.sum(0)
    cosines = weighted / np.sqrt(np.outer(*[weighted.diagonal()] * 2)) * shared / (shared + 2) * (1 - np.eye(25))
    kept = cosines * (cosines >= np.sort(cosines)[:, -6, None]) * (counts[:, None] / counts) ** 0.3
    lists = model.recommend(k=25, exclude_seen=False)
    np.testing.assert_allclose(lists.score, (positives @ kept.T)[lists.user, lists["item"]], atol=1e-5)
    np.testing.assert_allclose(model.similar(3, k=4).score, np.sort(cosines[3])[:-5:-1], atol=1e-5)
