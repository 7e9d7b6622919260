"""Training and top-10 beside whichever peers are installed: python -m benchmarks.ranking_speed

They are implicit, irspack, LensKit, cornac, similaripy, sparse-dot-topn and FAISS.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix
lazy import faiss
lazy import implicit

import penchant
from benchmarks import peers
from benchmarks.common import SHAPES, installed, play_matrices, print_race, side_by_side

RACES = ["ials", "bpr", "itemknn", "top-k"]


def race_training(shape: str, train: csr_matrix, test: csr_matrix, options: argparse.Namespace) -> None:
    """A peer's own conversion of the matrix is not timed."""

    def race(title: str, factors: int, epochs: int, fits: dict[str, partial]) -> None:
        fits["penchant"].func(train[:2000], factors, 1)  # compiles, or loads the compiled kernel
        results = side_by_side({name: partial(fit, factors, epochs) for name, fit in fits.items()}, options.repeats)
        heading = f"{title}, {shape}, {factors} factors, {epochs} epochs"
        print_race(heading, results, lambda tables: f"recall@10 {peers.recall(tables, train, test):.4f}")

    if "ials" in options.only:
        fits = {"penchant": partial(peers.penchant_ials, train)}
        for name, fit in (("irspack", peers.irspack_ials), ("implicit", peers.implicit_ials)):
            fits |= {name: partial(fit, train)} if installed(name) else {}
        if installed("lenskit"):
            entries = train.tocoo()
            dataset = peers.lenskit_dataset(entries.row, entries.col, entries.data)
            fits["lenskit"] = partial(peers.lenskit_ials, dataset, train.shape)
        for factors in options.factors:
            race("ials", factors, options.ials_epochs, fits)
    if "bpr" in options.only:
        fits = {
            "penchant": partial(peers.penchant_bpr, train),
            "penchant, longer": partial(lambda factors, epochs: peers.penchant_bpr(train, factors, epochs * 6 // 5)),
        }
        if installed("implicit"):
            fits["implicit"] = partial(peers.implicit_bpr, train)
        if installed("cornac"):
            fits["cornac"] = partial(peers.cornac_bpr, peers.cornac_dataset(train))
        race("bpr", 64, options.bpr_epochs, fits)


def race_itemknn(shape: str, train: csr_matrix, options: argparse.Namespace) -> None:
    positives = peers.with_values(train, np.ones(train.nnz, np.float32))
    peers.penchant_itemknn(positives[:2000])
    fits = {"penchant": partial(peers.penchant_itemknn, positives)}
    for name, fit in (("similaripy", peers.similaripy_itemknn), ("sparse_dot_topn", peers.topn_itemknn)):
        fits |= {name: partial(fit, positives)} if installed(name) else {}
    heading = f"itemknn, {shape}, {peers.NEIGHBORS} neighbours"
    print_race(heading, side_by_side(fits, options.repeats), lambda total: f"sum of similarities {total:,.1f}")


def race_top_k(shape: str, train: csr_matrix, options: argparse.Namespace) -> None:
    """All rank the same trained factors, for every user. FAISS cannot leave out seen items, so its race keeps them."""
    ours = penchant.fit("ials", train, epochs=options.ials_epochs)
    ours.recommend()
    (user_factors, item_factors), users = peers.factors_of(ours), np.flatnonzero(train.getnnz(1))

    def race(title: str, exclude_seen: bool, **peer: Callable) -> None:
        calls = {"penchant": lambda: ours.recommend(users, exclude_seen=exclude_seen).score.to_numpy(), **peer}
        heading, results = f"{title}, {shape}, 64 factors, {len(users):,} users", side_by_side(calls, options.repeats)
        print_race(heading, results, lambda scores: f"mean score {scores.mean(dtype=float):.5f}")

    if installed("implicit"):
        theirs = implicit.als.AlternatingLeastSquares(64, use_gpu=False)
        theirs.user_factors, theirs.item_factors = user_factors, item_factors
        race("top-10", True, implicit=lambda: theirs.recommend(users, train[users], N=10)[1])
    if installed("faiss"):
        index = faiss.IndexFlatIP(64)
        index.add(item_factors)
        race("top-10 with seen items", False, faiss=lambda: index.search(user_factors[users], 10)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["films", "music"])
    parser.add_argument("--only", nargs="+", choices=RACES, default=RACES)
    parser.add_argument("--factors", nargs="+", type=int, default=[64, 128])
    parser.add_argument("--ials-epochs", type=int, default=6)
    parser.add_argument("--bpr-epochs", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    for shape in options.shapes:
        train, test = play_matrices(shape)
        print(f"\n{shape}: {train.shape[0]:,} users, {train.shape[1]:,} items, {train.nnz:,} training interactions")
        race_training(shape, train, test, options)
        if "itemknn" in options.only:
            race_itemknn(shape, train, options)
        if "top-k" in options.only:
            race_top_k(shape, train, options)


if __name__ == "__main__":
    main()
