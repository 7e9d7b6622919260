"""Leaderboards as a chart of accuracy against time."""

from pathlib import Path
from statistics import mean

lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import LogLocator

from penchant.cli.leaderboards import Leaderboard
from penchant.storage.atomic import replacing


def draw(leaderboards: list[Leaderboard], path: Path) -> None:
    """Save a chart of each leaderboard to `path`. Each point is numbered by its entry's rank."""
    figure = Figure(figsize=(8, 4.5 * len(leaderboards)), dpi=120, layout="constrained")
    for axes, leaderboard in zip(figure.subplots(len(leaderboards), squeeze=False).flat, leaderboards, strict=True):
        entries, metric = leaderboard.entries, leaderboard.metrics[0]
        part = "test" if all(entry.values("test", metric) for entry in entries) else "val"
        models: list[str] = []
        for place, entry in enumerate(entries, 1):
            if values := entry.values(part, metric):
                model, point = entry.model, (max(entry.seconds, 0.01), mean(values))
                label = model if model not in models else None
                models = list(dict.fromkeys([*models, model]))
                low, high = (mean(entry.values(part, metric + end) or values) for end in ("_low", "_high"))
                axes.vlines(point[0], low, high, color=f"C{models.index(model)}", alpha=0.4)
                axes.plot(*point, "o", color=f"C{models.index(model)}", label=label)
                axes.annotate(str(place), point, xytext=(5, 3), textcoords="offset points", fontsize=8)
        axes.set(xscale="log", xlabel="seconds to train and test", ylabel=f"{part} {metric}")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
        axes.set_title(leaderboard.title, fontsize=9, parse_math=False)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:])
