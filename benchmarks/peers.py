"""Ranking models of each library behind one call: a users × items matrix in, the two factor tables out."""

import os
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize
lazy import cornac
lazy import implicit
lazy import irspack
lazy import similaripy
lazy from lenskit.als import ImplicitMFScorer
lazy from lenskit.data import from_interactions_df
lazy from sparse_dot_topn import sp_matmul_topn

import penchant

Factors = tuple[ndarray, ndarray]

ALPHA, RIDGE = 5.0, 50.0  # one iALS objective for all: confidence 1 + 5·plays, and λ = 50
BPR_RATE, BPR_RIDGE = 0.05, 0.002
NEIGHBORS = 100


def factors_of(recommender: Any) -> Factors:
    return recommender.model.user_factors.numpy(force=True), recommender.model.item_factors.numpy(force=True)


def penchant_ials(plays: csr_matrix, factors: int, epochs: int, device: str = "cpu") -> Factors:
    objective = {"confidence": "linear", "alpha": ALPHA, "regularization": RIDGE, "frequency_scaling": 0}
    return factors_of(penchant.fit("ials", plays, factors=factors, epochs=epochs, device=device, **objective))


def with_values(plays: csr_matrix, values: ndarray) -> csr_matrix:
    return csr_matrix((values, plays.indices, plays.indptr), plays.shape)


def implicit_ials(plays: csr_matrix, factors: int, epochs: int, device: str = "cpu") -> Factors:
    model = implicit.als.AlternatingLeastSquares(
        factors, RIDGE, iterations=epochs, use_gpu=device == "cuda", random_state=0
    )
    model.fit(with_values(plays, 1 + ALPHA * plays.data), show_progress=False)
    model = model.to_cpu() if device == "cuda" else model
    return model.user_factors, model.item_factors


def irspack_ials(plays: csr_matrix, factors: int, epochs: int) -> Factors:
    """Its confidence is alpha0 + value, so the objective is ours divided by ALPHA."""
    model = irspack.IALSRecommender(
        plays,
        factors,
        alpha0=1 / ALPHA,
        reg=RIDGE / ALPHA,
        nu=0,
        loss_type="ORIGINAL",
        n_threads=os.cpu_count(),
        train_epochs=epochs,
    )
    model.start_learning()
    for _ in range(epochs):
        model.run_epoch()
    return model.get_user_embedding(), model.get_item_embedding()


def lenskit_dataset(users: Any, items: Any, ratings: Any) -> Any:
    return from_interactions_df(pd.DataFrame({"user_id": users, "item_id": items, "rating": ratings}))


def lenskit_ials(dataset: Any, shape: tuple[int, int], factors: int, epochs: int) -> Factors:
    """It solves each row exactly."""
    model = ImplicitMFScorer(
        embedding_size=factors, epochs=epochs, regularization=RIDGE, weight=ALPHA, use_ratings=True
    )
    model.train(dataset)
    users, items = (np.zeros((rows, factors), np.float32) for rows in shape)
    users[model.users.ids()], items[model.items.ids()] = model.user_embeddings, model.item_embeddings
    return users, items


def penchant_itemknn(positives: csr_matrix) -> float:
    """Like the two below: the plain cosine, and the sum of all kept similarities as a check that they agree."""
    settings = {"shrinkage": 0, "user_damping": 0, "popularity": 0, "half_life": False, "trend": False}
    model = penchant.fit("itemknn", positives, neighbors=NEIGHBORS, epochs=1, device="cpu", **settings).model
    return float(model.similarities.double().sum())


def _sum_off_diagonal(similarities: csr_matrix) -> float:
    return float(similarities.data.sum(dtype=float) - similarities.diagonal().sum(dtype=float))


def similaripy_itemknn(positives: csr_matrix) -> float:
    """The peers keep one more, since an item is its own best neighbour."""
    return _sum_off_diagonal(similaripy.cosine(positives.T, k=NEIGHBORS + 1, verbose=False, format_output="csr"))


def topn_itemknn(positives: csr_matrix) -> float:
    unit = normalize(positives.T.tocsr())
    return _sum_off_diagonal(sp_matmul_topn(unit, unit.T.tocsr(), NEIGHBORS + 1, n_threads=os.cpu_count()))


def penchant_bpr(plays: csr_matrix, factors: int, epochs: int, device: str = "cpu") -> Factors:
    return factors_of(
        penchant.fit(
            "bpr",
            plays,
            factors=factors,
            epochs=epochs,
            device=device,
            candidates=1,
            learning_rate=BPR_RATE,
            regularization=BPR_RIDGE,
        )
    )


def implicit_bpr(plays: csr_matrix, factors: int, epochs: int, device: str = "cpu") -> Factors:
    """It adds a bias column, so one factor fewer gives rows of the same width."""
    model = implicit.bpr.BayesianPersonalizedRanking(
        factors - 1, BPR_RATE, BPR_RIDGE, iterations=epochs, use_gpu=device == "cuda", random_state=0
    )
    model.fit(plays, show_progress=False)
    model = model.to_cpu() if device == "cuda" else model
    return model.user_factors, model.item_factors


def cornac_dataset(plays: csr_matrix) -> Any:
    entries = plays.tocoo()
    users, items = ({n: n for n in range(size)} for size in plays.shape)
    return cornac.data.Dataset(*plays.shape, users, items, (entries.row, entries.col, entries.data))


def cornac_bpr(dataset: Any, factors: int, epochs: int) -> Factors:
    """With a seed it would use one thread."""
    model = cornac.models.BPR(k=factors, max_iter=epochs, learning_rate=BPR_RATE, lambda_reg=BPR_RIDGE).fit(dataset)
    return np.c_[model.u_factors, np.ones(len(model.u_factors))], np.c_[model.i_factors, model.i_biases]


def recall(factors: Factors, train: csr_matrix, test: csr_matrix, k: int = 10, users: int = 5000) -> float:
    """Mean recall on a fixed sample of users, by plain NumPy, the same for every library."""
    eligible = np.flatnonzero((test.getnnz(1) > 0) & (train.getnnz(1) > 0))
    sample = np.random.default_rng(0).permutation(eligible)[:users]
    recalls = []
    for some in np.array_split(sample, len(sample) // 200 + 1):
        scores = factors[0][some] @ factors[1].T
        scores[train[some].nonzero()] = -np.inf
        best = np.argpartition(scores, -k)[:, -k:]
        hits = test[some[:, None], best].toarray() > 0
        recalls.append(hits.sum(1) / test[some].getnnz(1))
    return float(np.concatenate(recalls).mean())
