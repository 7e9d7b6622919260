"""Training and top-10 beside implicit, irspack and cornac: python -m benchmarks.ranking_speed"""

import argparse
from functools import partial

import implicit
import numpy as np
from scipy.sparse import csr_matrix

import penchant
from benchmarks import peers
from benchmarks.common import SHAPES, play_matrices, print_race, side_by_side


def race_training(shape: str, train: csr_matrix, test: csr_matrix, options: argparse.Namespace) -> None:
    def race(title: str, factors: int, epochs: int, **fits: partial) -> None:
        fits["penchant"].func(train[:2000], factors, 1)  # compiles, or loads the compiled kernel
        results = side_by_side({name: partial(fit, factors, epochs) for name, fit in fits.items()}, options.repeats)
        heading = f"{title}, {shape}, {factors} factors, {epochs} epochs"
        print_race(heading, results, lambda tables: f"recall@10 {peers.recall(tables, train, test):.4f}")

    for factors in options.factors if "ials" in options.only else []:
        race(
            "ials",
            factors,
            options.ials_epochs,
            penchant=partial(peers.penchant_ials, train),
            irspack=partial(peers.irspack_ials, train),
            implicit=partial(peers.implicit_ials, train),
        )
    if "bpr" in options.only:
        race(
            "bpr",
            64,
            options.bpr_epochs,
            penchant=partial(peers.penchant_bpr, train),
            longer=partial(lambda factors, epochs: peers.penchant_bpr(train, factors, epochs * 6 // 5)),  # ours again
            implicit=partial(peers.implicit_bpr, train),
            cornac=partial(peers.cornac_bpr, peers.cornac_dataset(train)),
        )


def race_top_k(shape: str, train: csr_matrix, options: argparse.Namespace) -> None:
    """Both rank the same trained factors, for every user."""
    ours = penchant.fit("ials", train, epochs=options.ials_epochs)
    ours.recommend(0)
    theirs = implicit.als.AlternatingLeastSquares(64, use_gpu=False)
    theirs.user_factors, theirs.item_factors = peers.factors_of(ours)
    users = np.flatnonzero(train.getnnz(1))
    calls = {
        "penchant": lambda: ours.recommend(users).score.to_numpy(),
        "implicit": lambda: theirs.recommend(users, train[users], N=10)[1],
    }
    heading = f"top-10, {shape}, 64 factors, {len(users):,} users"
    print_race(
        heading, side_by_side(calls, options.repeats), lambda scores: f"mean score {scores.mean(dtype=float):.5f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["films", "music"])
    parser.add_argument("--only", nargs="+", choices=["ials", "bpr", "top-k"], default=["ials", "bpr", "top-k"])
    parser.add_argument("--factors", nargs="+", type=int, default=[64, 128])
    parser.add_argument("--ials-epochs", type=int, default=6)
    parser.add_argument("--bpr-epochs", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    for shape in options.shapes:
        train, test = play_matrices(shape)
        print(f"\n{shape}: {train.shape[0]:,} users, {train.shape[1]:,} items, {train.nnz:,} training interactions")
        race_training(shape, train, test, options)
        if "top-k" in options.only:
            race_top_k(shape, train, options)


if __name__ == "__main__":
    main()
