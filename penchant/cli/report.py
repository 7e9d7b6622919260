"""The results of a run, on stdout."""

from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from penchant.errors import counted
from penchant.evaluation.ranking_metrics import RANKING_METRICS
from penchant.models.base.abilities import described_by
from penchant.serving.recommender import Recommender
from penchant.serving.samples import samples
from penchant.training.blending import BLENDS
from penchant.training.testing import baseline_comparison


def shown_metrics(cutoffs: list[int], lists_for_new_users: bool) -> list[str]:
    first, *others = cutoffs
    ranking = [f"{name}@{first}" for name in RANKING_METRICS] + [
        f"{name}@{k}" for k in others for name in ("ndcg", "recall")
    ]
    reach = [f"coverage@{first}", f"popularity_bias@{first}"]
    ranked = "new_items", "repeats", "cold_items", *["new_users"] * lists_for_new_users
    segments = [f"{name}/ndcg@{first}" for name in ranked]
    segments += [f"cold_{side}/{name}" for side in ("items", "users") for name in ("rmse", "log_loss")]
    return ["rmse", "mae", "log_loss", *ranking, *segments, *reach, "pairwise_accuracy", "auc", "percentile_rank"]


def interval(metrics: dict[str, float], name: str) -> str:
    return f"{metrics[f'{name}_low']:.4f} to {metrics[f'{name}_high']:.4f}" if f"{name}_low" in metrics else ""


def show_results(recommender: Recommender, out: Path) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if "test" in recommender.metrics:
        _show_test(console, recommender.metrics, described_by(recommender.model, "user") is not None)
    if "blends" in recommender.metrics:
        _show_blends(console, recommender.metrics)
    console.print("\nSample recommendations")
    for user, items in samples(recommender, users=3, k=3).items():
        console.print(f"  {user}: {' | '.join(items)}")
    console.print(f"\nSaved to {out}")


def _show_blends(console: Console, metrics: dict[str, Any]) -> None:
    blends, kept, name = metrics["blends"], BLENDS[metrics["settings"]["blender"]], metrics["eval"]["monitor"]
    parts = [part for part in ("val", "test") if part in blends["linear"]]
    table = Table(name, *parts, box=box.SIMPLE_HEAD, show_edge=False)
    for blend, results in blends.items():
        table.add_row(
            blend + " (kept)" * (blend == kept),
            *(f"{results[part][name]:.4f}" if part in results else "" for part in parts),
        )
    console.print()
    console.print(table)
    if "test" in parts:
        console.print("Of the members, only the best on validation is tested.")


def _show_test(console: Console, metrics: dict[str, Any], lists_for_new_users: bool) -> None:
    """Without their features, new users get a list that owes nothing to the model, so it is not in the table."""
    test, baseline = metrics["test"], metrics["baseline"]
    table = Table(
        "test", metrics["model"], "95% interval", metrics["baseline_model"], box=box.SIMPLE_HEAD, show_edge=False
    )
    for name in shown_metrics(metrics["eval"]["k"], lists_for_new_users):
        if name in test:
            table.add_row(name, f"{test[name]:.4f}", interval(test, name), f"{baseline.get(name, np.nan):.4f}")
    console.print()
    console.print(table)
    users, items = (counted(test[f"cold_{side}s"], side) if test[f"cold_{side}s"] else "" for side in ("user", "item"))
    if "rows" in test:
        cold = " and ".join(filter(None, (users, items)))
        console.print(f"On {counted(test['rows'], 'row')}{cold and f', which include {cold} with no training rows'}.")
    else:
        sampled = f"auc and percentile_rank on {test.get('auc_users', 0):,} of them"
        ranked = "held-out item" if metrics.get("split") == "items" else "item"
        console.print(f"Every {ranked} ranked for {counted(test['users'], 'user')}; {sampled}.")
        if users and lists_for_new_users:
            console.print(f"Left out, except in new_users: {users} with no earlier rows.")
        elif users:
            name = f"ndcg@{metrics['eval']['k'][0]}"
            figure = (
                f" The list for new users has {name} {test[key]:.4f}." if (key := f"new_users/{name}") in test else ""
            )
            console.print(f"Left out: {users} with no earlier rows.{figure}")
        if share := test.get("repeat_share"):
            treatment = (
                "They are left out, unless data.repeats=true." if test["repeats_dropped"] else "They count as hits."
            )
            console.print(f"{share:.0%} of the test pairs are repeats. {treatment}")
        if items:
            console.print(f"The test rows include {items} with no training rows.")
        if any(name.startswith("cold_items/") for name in test):
            console.print("cold_items ranks such items among themselves, beside a ridge regression on their features.")
    if warning := baseline_comparison(metrics):
        console.print(warning)
