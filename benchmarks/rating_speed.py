"""Rating models beside Surprise and LIBMF: python -m benchmarks.rating_speed FOLDER

FOLDER holds ml-latest-small/ratings.csv and movies.csv. LIBMF runs if it is installed; build it fairly, with
CXXFLAGS="-O3 -march=native -DUSEAVX -DUSEOMP -fopenmp" LDFLAGS=-fopenmp pip install --no-binary libmf libmf
"""

import importlib.util
import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import surprise
from lightning import Callback

import penchant
from benchmarks.common import events, print_race, side_by_side
from penchant.datamodules.data import synthetic
from penchant.training.config import RunConfig
from penchant.training.fitting import Outputs, fit_model

EPOCHS = 20
Predictor = Callable[[pd.DataFrame], Any]


def ours(name: str, train: pd.DataFrame, factors: int) -> Callable[[], Predictor]:
    def fit() -> Predictor:
        recommender = penchant.fit(name, train, factors=factors, epochs=EPOCHS)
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
    from libmf import mf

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


def race(title: str, test: pd.DataFrame, **fits: Callable[[], Predictor]) -> None:
    print_race(
        title,
        side_by_side(fits, repeats=2),
        lambda predict: f"rmse {np.sqrt(np.mean((predict(test) - test.rating) ** 2)):.4f}",
    )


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


def main(folder: Path) -> None:
    train, test = (part[["user", "item", "rating"]] for part in events("small"))
    peers = {"surprise": surprise_fit(surprise.SVD, train, n_factors=64, n_epochs=EPOCHS)}
    if importlib.util.find_spec("libmf"):
        peers["libmf"] = libmf_fit(train, 64)
    race(f"mf, {len(train):,} ratings, 64 factors, {EPOCHS} epochs", test, penchant=ours("mf", train, 64), **peers)
    if "libmf" in peers:
        train, test = (part[["user", "item", "rating"]] for part in events("films"))
        race(
            f"mf, films, 64 factors, {EPOCHS} epochs", test, penchant=ours("mf", train, 64), libmf=libmf_fit(train, 64)
        )

    movies = pd.read_csv(folder / "ml-latest-small/ratings.csv", header=0, names=["user", "item", "rating", "time"])
    held_out = np.random.default_rng(0).random(len(movies)) < 0.1
    train, test = movies[~held_out], movies[held_out]
    peer = surprise_fit(surprise.SVDpp, train, n_factors=20, n_epochs=EPOCHS, cache_ratings=True)
    race(f"svdpp, ml-latest-small, 20 factors, {EPOCHS} epochs", test, penchant=ours("svdpp", train, 20), surprise=peer)

    epoch_costs("ml-latest-small", movies, folder / "ml-latest-small/movies.csv")
    service = synthetic.generate(40_000, 13_000, 5_000_000)
    epoch_costs("generated", service.events().drop(columns="plays"), service.item_table())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
