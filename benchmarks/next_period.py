"""What people do next: train on the past with default settings, and score the period that follows by NDCG@10.

    python -m benchmarks.next_period DATA [--tasks retail-new ...] [--models ials ...] [--back 1]

DATA holds online-retail/retail.csv.gz, complete-journey/transactions.parquet, movietweetings-100k/ratings.dat,
beauty/sequences.txt and ml-latest-small/ratings.csv. `--back N` moves the cut-off N periods earlier.
"""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import pandas as pd

import penchant


def retail(folder: Path) -> pd.DataFrame:
    """Purchases by known customers, without returns."""
    lines = pd.read_csv(folder / "online-retail/retail.csv.gz", dtype={"StockCode": str, "InvoiceNo": str})
    lines = lines.query("CustomerID.notna() and Quantity > 0")
    return pd.DataFrame({"user": lines.CustomerID, "item": lines.StockCode, "time": pd.to_datetime(lines.InvoiceDate)})


def journey(folder: Path) -> pd.DataFrame:
    names = {"household_id": "user", "product_id": "item", "transaction_timestamp": "time"}
    return pd.read_parquet(folder / "complete-journey/transactions.parquet", columns=list(names)).rename(columns=names)


def films(path: Path, **layout: object) -> pd.DataFrame:
    rows = pd.read_csv(path, names=["user", "item", "rating", "time"], dtype={"item": str}, **layout)
    return rows.drop(columns="rating").assign(time=pd.to_datetime(rows.time, unit="s"))


def beauty(folder: Path) -> pd.DataFrame:
    """Times are positions."""
    words = pd.Series((folder / "beauty/sequences.txt").read_text().splitlines()).str.split()
    rows = pd.DataFrame({"user": words.str[0], "item": words.str[1:]}).explode("item", ignore_index=True)
    return rows.assign(time=rows.groupby("user").cumcount())


class Task(NamedTuple):
    read: Callable[[Path], pd.DataFrame]
    days: int | None  # in the period to predict; None is each user's next item
    repeats: bool = False


TASKS = {
    "retail-new": Task(retail, 28),
    "retail-all": Task(retail, 28, repeats=True),
    "journey-new": Task(journey, 28),
    "journey-all": Task(journey, 28, repeats=True),
    "tweets": Task(lambda folder: films(folder / "movietweetings-100k/ratings.dat", sep="::", engine="python"), 7),
    "beauty": Task(beauty, None),
    "movielens": Task(lambda folder: films(folder / "ml-latest-small/ratings.csv", header=0), 365),
}
MODELS = {
    "popular": ("popular", {}),
    "trending": ("trending", {}),
    "repeat": ("repeat", {}),
    "ials-without-time": ("ials", {"half_life": False, "trend": False}),
    "ials": ("ials", {}),
    "ease": ("ease", {}),
    "ensemble": ("ensemble", {}),
}


def past_and_future(rows: pd.DataFrame, days: int | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    if days is None:
        is_future = rows.time == rows.groupby("user").time.transform("max")
    else:
        is_future = rows.time > rows.time.max() - pd.Timedelta(days=days)
    return rows[~is_future], rows[is_future]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--back", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for title in arguments.tasks:
        task = TASKS[title]
        past = task.read(arguments.data)
        for _ in range(arguments.back + 1):
            past, future = past_and_future(past, task.days)
        for label in arguments.models:
            name, settings = MODELS[label]
            if name != "repeat" or task.repeats:
                started = perf_counter()
                model = penchant.fit(name, past, repeats=task.repeats, **settings)
                seconds, found = perf_counter() - started, model.evaluate(future)
                figure = "{ndcg@10:.4f} ({ndcg@10_low:.4f} to {ndcg@10_high:.4f}), {users:,} users".format_map(found)
                print(f"{title:<12} {label:<18} {figure}, fitted in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
