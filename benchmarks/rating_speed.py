"""Rating models beside whichever of Surprise, LIBMF, cmfrec and LensKit are installed.

python -m benchmarks.rating_speed FOLDER, where FOLDER holds ml-latest-small/ratings.csv and movies.csv.
LIBMF's wheel has no AVX or OpenMP. Build it fairly, with
CXXFLAGS="-O3 -march=native -DUSEAVX -DUSEOMP -fopenmp" LDFLAGS=-fopenmp pip install --no-binary libmf libmf
"""

import argparse
import os
import statistics
from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from lightning import Callback
from scipy.sparse import coo_matrix
lazy import cmfrec
lazy import surprise
lazy from lenskit.als import BiasedMFScorer
lazy from libmf import mf

import penchant
from benchmarks.common import SHAPES, events, installed, print_race, side_by_side
from benchmarks.peers import lenskit_dataset
from penchant.datamodules.data import synthetic
from penchant.training.config import RunConfig
from penchant.training.fitting import Outputs, fit_model

EPOCHS, ALS_EPOCHS, ALS_FACTORS = 20, 10, 32
RACES = ["mf", "als", "svdpp", "epochs"]
Predictor = Callable[[pd.DataFrame], Any]


def ours(name: str, train: pd.DataFrame, factors: int, epochs: int = EPOCHS) -> Callable[[], Predictor]:
    def fit() -> Predictor:
        recommender = penchant.fit(name, train, factors=factors, epochs=epochs)
        return lambda test: recommender.predict(test).score.to_numpy()

    penchant.fit(name, train[:2000], factors=factors, epochs=1)
    return fit


def surprise_fit(kind: type, train: pd.DataFrame, **settings: Any) -> Callable[[], Predictor]:
    """Its own conversion of the table is not timed."""
    reader = surprise.Reader(rating_scale=(train.rating.min(), train.rating.max()))
    trainset = surprise.Dataset.load_from_df(train[["user", "item", "rating"]], reader).build_full_trainset()

    def fit() -> Predictor:
        model = kind(random_state=0, **settings).fit(trainset)
        return lambda test: np.array([model.predict(*pair).est for pair in zip(test.user, test["item"], strict=True)])

    return fit


def libmf_fit(train: pd.DataFrame, factors: int) -> Callable[[], Predictor]:
    rows = np.ascontiguousarray(train[["user", "item", "rating"]], np.float32)

    def fit() -> Predictor:
        model = mf.MF(
            k=factors,
            nr_threads=os.cpu_count(),
            nr_iters=EPOCHS,
            quiet=True,
            lambda_p1=0,
            lambda_q1=0,
            lambda_p2=0.05,
            lambda_q2=0.05,
        )
        model.fit(rows)
        return lambda test: model.predict(np.asfortranarray(test[["user", "item"]], np.float32))  # by column

    return fit


def cmfrec_fit(train: pd.DataFrame) -> Callable[[], Predictor]:
    """By conjugate gradients throughout, with none of its work for later predictions."""
    rows = coo_matrix((train.rating.astype(np.float32), (train.user, train["item"])))

    def fit() -> Predictor:
        model = cmfrec.CMF(ALS_FACTORS, niter=ALS_EPOCHS, finalize_chol=False, precompute_for_predictions=False)
        model.fit(rows)
        return lambda test: model.predict(test.user.to_numpy(), test["item"].to_numpy())

    return fit


def lenskit_fit(train: pd.DataFrame) -> Callable[[], Predictor]:
    dataset = lenskit_dataset(train.user, train["item"], train.rating)

    def fit() -> Predictor:
        model = BiasedMFScorer(embedding_size=ALS_FACTORS, epochs=ALS_EPOCHS)
        model.train(dataset)

        def predict(test: pd.DataFrame) -> np.ndarray:
            users, items = model.users.numbers(test.user), model.items.numbers(test["item"])
            biases = model.bias.global_bias + model.bias.user_biases[users] + model.bias.item_biases[items]
            return biases + (model.user_embeddings[users] * model.item_embeddings[items]).sum(1)

        return predict

    return fit


def rmse(predict: Predictor, test: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean((predict(test) - test.rating) ** 2)))


def epochs_to_reach(goal: float, train: pd.DataFrame, test: pd.DataFrame) -> int:
    """The fewest epochs of `mf`, up to `EPOCHS`, that bring its error down to the goal."""
    return bisect_left(
        range(EPOCHS), True, lo=1, key=lambda epochs: rmse(ours("mf", train, 64, epochs)(), test) <= goal
    )


def race(title: str, test: pd.DataFrame, **fits: Callable[[], Predictor]) -> None:
    print_race(title, side_by_side(fits, repeats=2), lambda predict: f"rmse {rmse(predict, test):.4f}")


class EpochClock(Callback):
    def __init__(self) -> None:
        self.ticks: list[float] = []

    def on_train_epoch_end(self, *_: Any) -> None:
        self.ticks.append(perf_counter())


def epoch_costs(title: str, ratings: pd.DataFrame, items: Any) -> None:
    print(f"\nAn epoch, {title}, {len(ratings):,} ratings, 64 factors")
    for name in ("mf", "svdpp", "svdfeature"):
        run_config, clock = RunConfig.from_keywords(name, {"path": ratings, "items": items}), EpochClock()
        data, start = run_config.dataset().everything(), perf_counter()
        fit_model(run_config, run_config.datamodule.with_parts(data), 8, Outputs(callbacks=[clock]))
        epochs = np.diff(clock.ticks)
        middle = statistics.median(epochs)
        setup = clock.ticks[0] - start - middle
        print(f"  {name:<10} {middle:.4f} s ({epochs.min():.4f} to {epochs.max():.4f}); set-up {setup:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["small", "films"])
    parser.add_argument("--only", nargs="+", choices=RACES, default=RACES)
    options = parser.parse_args()
    for shape in options.shapes if {"mf", "als"} & {*options.only} else ():
        train, test = (part[["user", "item", "rating"]] for part in events(shape))
        test = test[test.user.isin(train.user) & test["item"].isin(train["item"])]  # each has its own rule for the rest
        size = f"{shape}, {len(train):,} ratings"
        if "mf" in options.only:
            fits = {"penchant": ours("mf", train, 64)}
            if shape == "small" and installed("surprise"):
                fits["surprise"] = surprise_fit(surprise.SVD, train, n_factors=64, n_epochs=EPOCHS)
            if installed("libmf"):
                fits["libmf"] = libmf_fit(train, 64)
            race(f"mf, {size}, 64 factors, {EPOCHS} epochs", test, **fits)
            if "libmf" in fits:
                epochs = epochs_to_reach(rmse(fits["libmf"](), test), train, test)
                title = f"mf, {size}: to LIBMF's error, or 20 epochs at most: ours for {epochs}"
                race(title, test, penchant=ours("mf", train, 64, epochs), libmf=fits["libmf"])
        if "als" in options.only:
            fits = {"penchant": ours("als", train, ALS_FACTORS, ALS_EPOCHS)}
            fits |= {
                name: fit(train) for name, fit in (("cmfrec", cmfrec_fit), ("lenskit", lenskit_fit)) if installed(name)
            }
            race(f"als, {size}, {ALS_FACTORS} factors, {ALS_EPOCHS} epochs", test, **fits)

    folder = options.folder / "ml-latest-small"
    movies = pd.read_csv(folder / "ratings.csv", header=0, names=["user", "item", "rating", "time"])
    if "svdpp" in options.only and installed("surprise"):
        held_out = np.random.default_rng(0).random(len(movies)) < 0.1
        train, test = movies[~held_out], movies[held_out]
        peer = surprise_fit(surprise.SVDpp, train, n_factors=20, n_epochs=EPOCHS, cache_ratings=True)
        title = f"svdpp, ml-latest-small, 20 factors, {EPOCHS} epochs"
        race(title, test, penchant=ours("svdpp", train, 20), surprise=peer)
    if "epochs" in options.only:
        epoch_costs("ml-latest-small", movies, folder / "movies.csv")
        service = synthetic.generate(40_000, 13_000, 5_000_000)
        epoch_costs("generated", service.events().drop(columns="plays"), service.item_table())


if __name__ == "__main__":
    main()
