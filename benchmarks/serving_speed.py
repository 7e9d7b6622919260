"""Single lists, predictions and updates beside the peers: python -m benchmarks.serving_speed"""

from functools import partial

import implicit
import numpy as np
import pandas as pd
import surprise

import penchant
from benchmarks import peers
from benchmarks.common import events, play_matrices, print_race, side_by_side
from benchmarks.rating_speed import surprise_fit

CALLS = 200


def single_lists() -> None:
    train, _ = play_matrices("music")
    ours = penchant.fit("ials", train, epochs=6)
    theirs = implicit.als.AlternatingLeastSquares(64, use_gpu=False)
    theirs.user_factors, theirs.item_factors = peers.factors_of(ours)
    users = np.random.default_rng(0).choice(np.flatnonzero(train.getnnz(1)), CALLS)
    rows = [train[user] for user in users]
    tables = [pd.DataFrame({"user": "new", "item": row.indices, "plays": row.data}) for row in rows]
    ours.recommend(history=tables[0]), ours.recommend(0), theirs.recommend(0, rows[0], recalculate_user=True)
    known = {
        "penchant": lambda: [ours.recommend(user) for user in users],
        "implicit": lambda: [theirs.recommend(user, row) for user, row in zip(users, rows, strict=True)],
    }
    new = {
        "penchant": lambda: [ours.recommend(history=table) for table in tables],
        "implicit": lambda: [theirs.recommend(0, row, recalculate_user=True) for row in rows],
    }
    for title, calls in (("one known user", known), ("one new user", new)):
        print_race(f"{CALLS} calls for {title}, 290,000 items", side_by_side(calls, 3), lambda _: "")


def filtered_lists() -> None:
    """Everybody's lists, when a rule keeps a random share of the items."""
    train, _ = play_matrices("music")
    items = pd.DataFrame({"item": range(train.shape[1]), "price": np.random.default_rng(0).random(train.shape[1])})
    ours = penchant.fit("ials", train, items=items, epochs=6)
    calls = {f"{share:.0%} kept": partial(ours.recommend, where={"price": {"max": share}}) for share in (0.01, 0.9)}
    print_race("recommend for all, music", side_by_side({"penchant": ours.recommend} | calls, 3), lambda _: "")


def predictions(train: pd.DataFrame) -> None:
    ours, theirs = penchant.fit("mf", train, epochs=5), surprise_fit(surprise.SVD, train, n_factors=64, n_epochs=1)()
    random = np.random.default_rng(0)
    pairs = pd.DataFrame({side: random.choice(train[side].unique(), 10**6) for side in ("user", "item")})
    calls = {"penchant": lambda: ours.predict(pairs), "surprise": lambda: theirs(pairs)}
    print_race("predict, a million pairs", side_by_side(calls, 3), lambda _: "")


def updates(train: pd.DataFrame, test: pd.DataFrame) -> None:
    """5% of the rows are new: half of them at random, and half those of new users."""
    random = np.random.default_rng(0)
    new = (random.random(len(train)) < 0.025) | (train.user % 40 == 0)
    for name, value, metric in (("ials", "plays", "ndcg@10"), ("bpr", "plays", "ndcg@10"), ("mf", "rating", "rmse")):
        rows, held_out = train[["user", "item", value]], test[["user", "item", value]]
        old = penchant.fit(name, rows[~new])
        refit = partial(penchant.fit, name, rows, epochs=old.metrics["epochs"])
        results = side_by_side({"penchant": partial(old.update, rows[new]), "refit": refit}, 3)
        title = f"{name} update, from {metric} {old.evaluate(held_out)[metric]:.4f} in {old.metrics['epochs']} epochs"
        print_race(
            title, results, partial(lambda rows, metric, model: f"{model.evaluate(rows)[metric]:.4f}", held_out, metric)
        )


if __name__ == "__main__":
    single_lists()
    filtered_lists()
    ratings, later = events("small")
    predictions(ratings[["user", "item", "rating"]])
    updates(ratings, later)
