"""Training. A case returns our call and the other sides', with any conversion that a peer needs already done."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import implicit
import numpy as np
import pandas as pd
import surprise
import torch
from scipy.sparse import csr_matrix
from sklearn.linear_model import Ridge

import penchant
from benchmarks import bayes_speed, peers
from benchmarks.rating_speed import surprise_fit
from benchmarks.wide.inputs import MAKERS, Input, given

Calls = dict[str, Callable[[], Any]]
Row = tuple[str, Callable[[], Calls]]
EPOCHS = 5


def ours(name: str, data: Any, **settings: Any) -> Calls:
    return {"penchant": partial(penchant.fit, name, data, **{"epochs": EPOCHS} | settings)}


def ials(data: Input, factors: int = 64) -> Calls:
    fits = {"penchant": peers.penchant_ials, "irspack": peers.irspack_ials, "implicit": peers.implicit_ials}
    return {name: partial(fit, data.matrix, factors, 3) for name, fit in fits.items()}


def bpr(data: Input, factors: int = 64) -> Calls:
    fits = {"penchant": peers.penchant_bpr, "implicit": peers.implicit_bpr}
    return {name: partial(fit, data.matrix, factors, EPOCHS) for name, fit in fits.items()}


def like_svd(name: str, data: Input, factors: int = 64) -> Calls:
    peer = surprise_fit(surprise.SVD, data.ratings, n_factors=factors, n_epochs=EPOCHS)
    return ours(name, data.ratings, factors=factors) | {"surprise": peer}


def itemknn(data: Input) -> Calls:
    peer = implicit.nearest_neighbours.CosineRecommender(100)
    return ours("itemknn", data.matrix) | {
        "implicit": partial(peer.fit, data.matrix.astype(float), show_progress=False)
    }


def bayes(data: Input) -> Calls:
    fits = {"penchant": bayes_speed.penchant_fit, "myfm": bayes_speed.myfm_fit}
    return {name: partial(fit, data.ratings, 16, True, EPOCHS) for name, fit in fits.items()}


def softmax(data: Input) -> Calls:
    def pair_by_pair() -> None:
        tables = [torch.randn(rows, 64, requires_grad=True) for rows in data.matrix.shape]
        pairs = torch.from_numpy(np.stack(data.matrix.nonzero())).long()
        optimizer = torch.optim.Adam(tables, fused=True)
        for users, items in pairs[:, torch.randperm(pairs.shape[1])].split(8192, 1):
            others = torch.randint(len(tables[1]), (1024,))
            p, q, n = map(torch.nn.functional.normalize, (tables[0][users], tables[1][items], tables[1][others]))
            optimizer.zero_grad()
            ((10 * p @ n.T).logsumexp(1) - 10 * (p * q).sum(1)).sum().backward()
            optimizer.step()

    return ours("softmax", data.matrix, epochs=1) | {"(torch, by pair)": pair_by_pair}


def content(data: Input) -> Calls:
    features = pd.DataFrame(np.random.default_rng(0).random((data.matrix.shape[1], 20))).add_prefix("trait")

    def ridge_for_each_user() -> list[Ridge]:
        table = features.to_numpy()
        return [Ridge(12).fit(table[rows["item"]], rows.rating) for _, rows in data.ratings.groupby("user")]

    return ours("content", data.ratings, items=features.reset_index(names="item")) | {"(sklearn)": ridge_for_each_user}


def from_text_ids(data: Input) -> Calls:
    frame = data.with_text_ids

    def numbered() -> csr_matrix:
        return csr_matrix((frame.plays.astype(np.float32), [pd.factorize(frame[side])[0] for side in ("user", "item")]))

    return ours("ials", frame, epochs=3) | {"irspack": lambda: peers.irspack_ials(numbered(), 64, 3)}


def surprise_beside(name: str, kind: type, data: Input, **settings: Any) -> Calls:
    return ours(name, data.ratings) | {
        "surprise": surprise_fit(lambda random_state, **rest: kind(**rest), data.ratings, **settings)
    }


def logistic(data: Input) -> Calls:
    peer = implicit.lmf.LogisticMatrixFactorization(62, iterations=EPOCHS, neg_prop=1)
    fit = partial(peer.fit, data.matrix, show_progress=False)
    return ours("logistic", data.ratings, min_value=3.5) | {"(implicit LMF)": fit}


def beside_our_own(name: str, other: list[str], data: Any, **settings: Any) -> Calls:
    baseline = {f"({' + '.join(other)})": lambda: [penchant.fit(each, data, epochs=EPOCHS) for each in other]}
    return ours(name, data, **settings) | baseline


EVERYWHERE = {"ials": ials, "bpr": bpr, "mf": partial(like_svd, "mf")}
ORDINARY = {
    "itemknn": itemknn,
    "bayes": bayes,
    "softmax": softmax,
    "content": content,
    "logistic": logistic,
    "cf": partial(like_svd, "cf"),
    "als": lambda data: ours("als", data.ratings) | {"(Surprise SVD)": like_svd("mf", data)["surprise"]},
    "bias": partial(
        surprise_beside, "bias", surprise.BaselineOnly, bsl_options={"method": "sgd", "n_epochs": EPOCHS}, verbose=False
    ),
    "neighbors": partial(
        surprise_beside, "neighbors", surprise.KNNBaseline, sim_options={"user_based": False}, verbose=False
    ),
    "popular": lambda data: ours("popular", data.matrix) | {"(scipy)": partial(data.matrix.getnnz, 0)},
    "svdfeature": lambda data: beside_our_own("svdfeature", ["mf"], data.frame.drop(columns="plays")),
    "ials from text ids": from_text_ids,
}
SMALL_ONLY = {
    "svdpp": partial(surprise_beside, "svdpp", surprise.SVDpp, n_factors=64, n_epochs=EPOCHS, cache_ratings=True),
    "ensemble": lambda data: beside_our_own("ensemble", ["ials", "softmax", "itemknn"], data.matrix),
}


def rows() -> Iterator[Row]:
    def row(title: str, case: Callable, name: str, *more: Any) -> Row:
        return f"fit {title}, {name}", lambda: case(given(name), *more)

    for title, case in EVERYWHERE.items():
        yield from (row(title, case, name) for name in MAKERS)
        yield from (row(f"{title}, {factors} factors", case, "medium", factors) for factors in (10, 50, 100, 300))
    yield from (row(title, case, name) for title, case in ORDINARY.items() for name in ("small", "medium"))
    yield from (row(title, ORDINARY[title], name) for title in ("itemknn", "bayes") for name in list(MAKERS)[3:])
    yield from (row(title, case, "small") for title, case in SMALL_ONLY.items())
