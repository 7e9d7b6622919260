"""What a run prints: an account of the data on stderr, and its results on stdout."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from penchant.datamodules.dataset import Dataset
from penchant.datamodules.holdout import Split
from penchant.recommender import Recommender

SHOWN = (
    "rmse",
    "mae",
    "log_loss",
    "ndcg@10",
    "recall@10",
    "precision@10",
    "map@10",
    "mrr@10",
    "hit_rate@10",
    "ndcg@20",
    "recall@20",
    "pairwise_accuracy",
    "auc",
    "percentile_rank",
)

log = logging.getLogger(__name__)


def describe_data(dataset: Dataset, split: Split | None) -> None:
    counts = dataset.counts
    log.info(f"Data: {dataset.label}")
    if dataset.columns:
        log.info("  " + ", ".join(f"{role}: {name}" for role, name in dataset.columns.items()))
    if dataset.item_table and dataset.item_table.columns:
        roles = ", ".join(f"{role}: {name}" for role, name in dataset.item_table.columns.items())
        log.info(f"  {dataset.item_table.label}: {roles}")
    repeats = counts["rows"] - counts["interactions"]
    merged = f" ({repeats:,} repeats merged by {dataset.duplicates})" if repeats else ""
    log.info(f"  {counts['interactions']:,} interactions{merged}, {counts['users']:,} users, {counts['items']:,} items")
    if split:
        parts = {"validate": split.val, "test": split.test}
        sizes = [f"{len(split.train):,} train", *(f"{len(part.rows):,} {verb}" for verb, part in parts.items() if part)]
        dropped = sum(part.repeats for part in parts.values() if part)
        log.info(
            f"  split {split.method}: {', '.join(sizes)}"
            + (f"; {dropped:,} held-out repeats dropped" if dropped else "")
        )


def samples(recommender: Recommender, users: int, k: int) -> dict[str, list[str]]:
    """A few users' lists, by title where there is one."""
    spread = np.unique(np.linspace(0, len(recommender.users) - 1, users).astype(int))
    lists = recommender.recommend(recommender.users[spread], k).astype({"user": str, "item": str})
    names = lists.get("title", lists["item"]).fillna(lists["item"])
    return {user: items.tolist() for user, items in names.groupby(lists.user, sort=False)}


def show_results(recommender: Recommender, out: Path) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if "test" in recommender.metrics:
        _show_test(console, recommender.metrics)
    console.print("\nSample recommendations")
    for user, items in samples(recommender, users=3, k=3).items():
        console.print(f"  {user}: {' | '.join(items)}")
    console.print(f"\nSaved to {out}")


def _show_test(console: Console, metrics: dict[str, Any]) -> None:
    test, baseline = metrics["test"], metrics["baseline"]
    table = Table(
        "test", metrics["model"], "bias" if "rows" in test else "popular", box=box.SIMPLE_HEAD, show_edge=False
    )
    for name in SHOWN:
        if name in test:
            table.add_row(name, f"{test[name]:.4f}", f"{baseline[name]:.4f}")
    console.print()
    console.print(table)
    cold = f"{test['cold_users']:,} users and {test['cold_items']:,} items with no training rows"
    if "rows" in test:
        console.print(f"On {test['rows']:,} rows, which include {cold}.")
    else:
        sampled = f"auc and percentile_rank on {test.get('auc_users', 0):,} of them"
        console.print(f"Every item ranked for {test['users']:,} users; {sampled}.")
        console.print(f"The test rows have {cold}; those users are left out.")
    headline = next(iter(test))
    if (test[headline] - baseline[headline]) * (-1 if "rows" in test else 1) < 0:
        console.print(f"{metrics['model']} does not beat the baseline on {headline}.")
