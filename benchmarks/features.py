"""What features do for accuracy, and what they cost. Accuracy is NDCG@10.

    python -m benchmarks.features DATA cold [--models ials ...] [--encoder NAME]
    python -m benchmarks.features DATA warm [--models ials ...] [--sets beauty ...]
    python -m benchmarks.features DATA peers     needs irspack and lightfm-next
    python -m benchmarks.features DATA epoch

DATA holds online-retail/retail.csv.gz, beauty/, complete-journey/ and ml-latest-small/.
"""

import argparse
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, hstack, identity
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
lazy import irspack
lazy import lightfm

import penchant
from benchmarks.common import events, print_race, side_by_side

K = 10
WARM_SETS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "beauty": ("beauty/sequences.txt", "beauty/items.csv", {"format": "sequences", "holdout": 1}),
    "ml-latest-small": ("ml-latest-small/ratings.csv", "ml-latest-small/movies.csv", {}),
    "complete-journey": ("complete-journey/transactions.parquet", "complete-journey/products.parquet", {}),
}


class ColdTask(NamedTuple):
    """A random fifth of the items lose all their rows, and are ranked among themselves for the other rows' users."""

    past: pd.DataFrame
    future: pd.DataFrame
    items: pd.DataFrame  # item, text

    @classmethod
    def of(cls, rows: pd.DataFrame, items: pd.DataFrame) -> ColdTask:
        items = items[items["item"].isin(rows["item"])]
        late = rows["item"].isin(items["item"].sample(frac=0.2, random_state=0))
        return cls(rows[~late], rows[late & rows["user"].isin(rows["user"][~late])].drop_duplicates(), items)

    @classmethod
    def retail(cls, folder: Path) -> ColdTask:
        lines = pd.read_csv(folder / "online-retail/retail.csv.gz", dtype={"StockCode": str, "InvoiceNo": str})
        lines = lines.query("CustomerID.notna() and Quantity > 0").rename(columns={"StockCode": "item"})
        items = lines.groupby("item")["Description"].first().rename("text").reset_index()
        return cls.of(lines.assign(user=lines["CustomerID"].astype(int))[["user", "item"]], items)

    @property
    def users(self) -> pd.Index:
        return pd.Index(self.past["user"].unique())

    @property
    def cold(self) -> pd.Index:
        return pd.Index(self.items["item"][~self.items["item"].isin(self.past["item"])])

    def matrices(self, **tf_idf: Any) -> tuple[csr_matrix, csr_matrix, csr_matrix]:
        """Who bought what, and the tf-idf of those items and of the cold ones."""
        warm = pd.Index(self.past["item"].unique())
        places = self.users.get_indexer(self.past["user"]), warm.get_indexer(self.past["item"])
        texts = self.items.set_index("item")["text"][warm.append(self.cold)]
        words = TfidfVectorizer(min_df=2, dtype=np.float32, **tf_idf).fit_transform(texts)
        return csr_matrix((np.ones(len(self.past), np.float32), places)).sign(), words[: len(warm)], words[len(warm) :]

    def lists(self, scores: np.ndarray) -> pd.DataFrame:
        """Each user's list, from scores of shape (users, cold items)."""
        return pd.DataFrame({"user": self.users.repeat(K), "item": self.cold[(-scores).argsort(1)[:, :K].ravel()]})

    def ndcg(self, lists: pd.DataFrame) -> float:
        gains, wanted = 1 / np.log2(np.arange(K) + 2), self.future.groupby("user").size()
        hits = lists.assign(gain=gains[lists.groupby("user").cumcount()]).merge(self.future)
        found = hits.groupby("user")["gain"].sum().reindex(wanted.index, fill_value=0)
        return float((found / gains.cumsum()[wanted.clip(upper=K) - 1]).mean())


def by_ridge(task: ColdTask, **tf_idf: Any) -> pd.DataFrame:
    bought, warm, cold = task.matrices(**tf_idf)
    ridge = Ridge(fit_intercept=False, solver="cholesky").fit(warm.toarray(), bought.T.toarray())
    return task.lists(ridge.predict(cold).T)


def by_penchant(task: ColdTask, model: str = "ials", **settings: Any) -> pd.DataFrame:
    return penchant.fit(model, task.past, items=task.items, **settings).recommend(allow=task.cold.tolist())


def by_irspack(task: ColdTask, **settings: Any) -> pd.DataFrame:
    bought, warm, cold = task.matrices(ngram_range=(1, 2))
    model = irspack.IALSRecommender(bought, item_features=warm, n_threads=os.process_cpu_count(), **settings).learn()
    return task.lists(model.get_user_embedding() @ model.compute_item_embedding_from_features(cold).T)


def by_lightfm(task: ColdTask, epochs: int, own_vectors: bool = False, **settings: Any) -> pd.DataFrame:
    bought, warm, cold = task.matrices(ngram_range=(1, 2))
    if own_vectors:
        warm, cold = hstack([warm, identity(warm.shape[0])]), hstack([cold, csr_matrix((cold.shape[0], warm.shape[0]))])
    model = lightfm.LightFM(loss="warp", random_state=0, **settings)
    model.fit(bought, item_features=warm.tocsr(), epochs=epochs, num_threads=os.process_cpu_count())
    biases, vectors = model.get_item_representations(cold.tocsr())
    return task.lists(model.user_embeddings @ vectors.T + biases)


GRIDS: dict[str, tuple[Callable[..., pd.DataFrame], list[dict[str, Any]]]] = {
    "penchant": (by_penchant, [{"epochs": 4, "feature_regularization": ridge} for ridge in (0.15, 0.3)]),
    "irspack": (
        by_irspack,
        [
            {"n_components": 256, "train_epochs": 6, "alpha0": alpha0, "reg": reg, "lambda_item_feature": ridge}
            for alpha0, reg, ridge in [(0.15, 0.01, 2), (0.15, 0.003, 0.6), (0.5, 0.003, 1.5), (0.5, 0.01, 4)]
        ],
    ),
    "lightfm": (
        by_lightfm,
        [
            {"no_components": 64, "epochs": 8},
            {"no_components": 64, "epochs": 8, "own_vectors": True},
            {"no_components": 128, "epochs": 16},
        ],
    ),
}


def cold(folder: Path, models: list[str], encoder: str | None) -> None:
    """Default settings, beside two ridge regressions."""
    task = ColdTask.retail(folder)
    contestants = {
        "ridge on words": by_ridge,
        "ridge on words and pairs": partial(by_ridge, ngram_range=(1, 2)),
        **{name: partial(by_penchant, model=name, encoder=encoder) for name in models},
    }
    for name, lists in contestants.items():
        print(f"{name:<26} {task.ndcg(lists(task)):.4f}", flush=True)


def peers(folder: Path, repeats: int) -> None:
    """Each library's settings are picked on a fifth of the training items. A time runs from the tables to the lists."""
    task, contestants = ColdTask.retail(folder), {}
    validation = ColdTask.of(task.past, task.items)
    for name, (lists, grid) in GRIDS.items():
        figures = [validation.ndcg(lists(validation, **settings)) for settings in grid]
        print(name, "on validation:", np.round(figures, 4), best := grid[np.argmax(figures)], flush=True)
        contestants[name] = partial(lists, task, **best)
    print_race("New items", side_by_side(contestants, repeats), lambda lists: f"NDCG@10 {task.ndcg(lists):.4f}")


def warm(folder: Path, models: list[str], sets: list[str]) -> None:
    """The run's own test metric, with every item ranked: with features, that includes those that nobody has chosen."""
    for title in sets:
        rows, items, settings = WARM_SETS[title]
        for name in models:
            fit = partial(penchant.fit, name, folder / rows, items=folder / items, refit=False, **settings)
            without, with_them = (fit(features=each).metrics["test"]["ndcg@10"] for each in (False, True))
            print(
                f"{title:<18} {name:<8} {without:.4f} -> {with_them:.4f} ({with_them / without - 1:+.1%})", flush=True
            )


def epoch(models: list[str], repeats: int) -> None:
    """With ten of 1,000 tags an item. The time of 1 epoch is taken from that of 6, which leaves out the reading."""
    rows = events("small")[0][["user", "item", "plays"]]
    ids = rows["item"].unique()
    tags = np.random.default_rng(0).random((len(ids), 1000)).argsort(1)[:, :10].astype(str)
    items = pd.DataFrame({"item": ids, "tags": list(map("|".join, tags))})

    def seconds(name: str, features: bool, epochs: int) -> float:
        started = perf_counter()
        penchant.fit(name, rows, items=items, features=features, epochs=epochs)
        return perf_counter() - started

    for name in models:
        seconds(name, True, 1)  # compiles the kernels
        times = [[seconds(name, each, 6) - seconds(name, each, 1) for each in (False, True)] for _ in range(repeats)]
        without, with_them = np.median(times, 0) / 5
        print(f"{name:<8} {without:.3g} s -> {with_them:.3g} s an epoch ({with_them / without:.2f}x)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=["cold", "warm", "peers", "epoch"])
    parser.add_argument("--models", nargs="+", default=["ials", "softmax", "bpr"])
    parser.add_argument("--sets", nargs="+", choices=WARM_SETS, default=list(WARM_SETS))
    parser.add_argument("--encoder")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    {
        "cold": lambda: cold(given.data, given.models, given.encoder),
        "warm": lambda: warm(given.data, given.models, given.sets),
        "peers": lambda: peers(given.data, given.repeats),
        "epoch": lambda: epoch(given.models, given.repeats),
    }[given.part]()


if __name__ == "__main__":
    main()
