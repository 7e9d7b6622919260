"""A leaderboard of finished runs, from their `metrics.json` and `config.yaml`."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from omegaconf import OmegaConf
from rich import box
from rich.console import Console
from rich.table import Table

from penchant.errors import InputError
from penchant.evaluation.monitors import higher_is_better
from penchant.storage.atomic import replacing


@dataclass
class Entry:
    """Runs that differ only in their seed or fold."""

    folders: list[Path]
    runs: list[dict[str, Any]]
    metric: str
    label: str = ""

    def values(self, part: str, end: str = "") -> list[float]:
        return [run[part][self.metric + end] for run in self.runs if self.metric + end in run.get(part, {})]

    def shown(self, part: str) -> str:
        if len(values := self.values(part)) > 1:
            return f"{mean(values):.4f} ± {stdev(values):.4f}"
        ends = [*self.values(part, "_low"), *self.values(part, "_high")]
        bracket = " ({:.4f} to {:.4f})".format(*ends) if ends else ""
        return f"{values[0]:.4f}{bracket}" if values else ""

    @property
    def seconds(self) -> float:
        return mean(run["seconds"] for run in self.runs)


def _runs(paths: list[Path]) -> dict[Path, tuple[dict[str, Any], Any]]:
    runs = {}
    for path in paths:
        if not (files := sorted(path.expanduser().rglob("metrics.json"))):
            raise InputError(f"{path} holds no finished run: there is no metrics.json in it.")
        for file in files:
            try:
                config = OmegaConf.to_container(OmegaConf.load(file.with_name("config.yaml")))
                runs[file.parent] = json.loads(file.read_text(encoding="utf-8")), config
            except (OSError, ValueError) as error:
                raise InputError(f"{file.parent} is not a whole run: {error}.") from None
    return runs


def boards(paths: list[Path]) -> dict[str, list[Entry]]:
    """Best first, and apart for each data set, split and metric, since figures compare only within one."""
    grouped: dict[tuple[str, str], dict[str, Entry]] = defaultdict(dict)
    tested = set()
    for folder, (metrics, config) in sorted(_runs(paths).items(), key=lambda run: "test" not in run[1][0]):
        figures, data = metrics.get("val") or metrics.get("test", {}), config["data"] | {"fold": None}
        monitors = [metrics["eval"]["monitor"]] if "eval" in metrics else figures  # it came first in older runs
        if metric := next((name for name in monitors if name in figures), None):
            title = (
                f"{metric} on {data['path'] or 'the built-in data'}, {metrics['data']['interactions']:,} interactions"
            )
            rows = {key: data.get(key) for key in ("val_path", "test_path", "holdout", "min_value")}
            folds = "" if config["data"].get("fold") is None else f" into {data['folds']} folds"
            board = grouped[f"{title}, split {metrics.get('split', 'none')}{folds}", str(rows)]
            refit = config["refit"] and data["test_path"] is not None  # which changes the model that is tested
            settings = json.dumps([metrics["model"], config["model"], config["epochs"], data, refit], sort_keys=True)
            run = title, settings, config["seed"], config["data"].get("fold")
            if "test" in metrics:
                tested.add(run)
            elif run in tested:  # a search's trial, beside the whole run of its settings
                continue
            entry = board.setdefault(settings, Entry([], [], metric))
            entry.folders.append(folder)
            entry.runs.append(metrics)
    found = {}
    for number, ((title, _), board) in enumerate(grouped.items(), 1):
        entries = list(board.values())
        _label(entries)
        part = "val" if all(entry.values("val") for entry in entries) else "test"
        entries.sort(key=lambda entry: mean(entry.values(part) or [0]), reverse=higher_is_better(entries[0].metric))
        found[title if title not in found else f"{title} ({number})"] = entries
    return found


def _label(entries: list[Entry]) -> None:
    """The model, and the settings in which it differs from its other runs."""
    for entry in entries:
        model, settings = entry.runs[0]["model"], entry.runs[0]["settings"]
        others = [other.runs[0]["settings"] for other in entries if other.runs[0]["model"] == model]
        differing = [name for name, value in settings.items() if any(other.get(name) != value for other in others)]
        values = (f"{value:.3g}" if isinstance(value := settings[name], float) else value for name in differing)
        entry.label = " ".join(
            [model, *(f"{name}={value}"[:40] for name, value in zip(differing, values, strict=True))]
        )


def show(found: dict[str, list[Entry]]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 200
    for title, entries in found.items():
        table = Table("", "model", "validation", "test", "seconds", "run", box=box.SIMPLE_HEAD, show_edge=False)
        table.columns[1].max_width = 50
        for place, entry in enumerate(entries, 1):
            more = f" and {len(entry.folders) - 1} more" * (len(entry.folders) > 1)
            figures = entry.shown("val"), entry.shown("test"), f"{entry.seconds:.1f}"
            table.add_row(str(place), entry.label, *figures, f"{entry.folders[0]}{more}")
        console.print(f"\n{title}", soft_wrap=True)
        console.print(table)
    console.print("Ranked by validation. Brackets are 95% intervals; ± is the deviation over seeds or folds.")


def draw(found: dict[str, list[Entry]], path: Path) -> None:
    """Accuracy against time, with each run numbered by its place."""
    from matplotlib.figure import Figure  # slow to import, and a sweep's summary does without
    from matplotlib.ticker import LogLocator

    if path.suffix not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: the name must end in .png, .svg or .pdf.")
    figure = Figure(figsize=(8, 4.5 * len(found)), dpi=120, layout="constrained")
    for axes, (title, entries) in zip(figure.subplots(len(found), squeeze=False).flat, found.items(), strict=True):
        part = "test" if all(entry.values("test") for entry in entries) else "val"
        models: list[str] = []
        for place, entry in enumerate(entries, 1):
            if values := entry.values(part):
                model, point = entry.runs[0]["model"], (max(entry.seconds, 0.01), mean(values))
                label, models = model if model not in models else None, list(dict.fromkeys([*models, model]))
                low, high = (mean(entry.values(part, end) or values) for end in ("_low", "_high"))
                axes.vlines(point[0], low, high, color=f"C{models.index(model)}", alpha=0.4)
                axes.plot(*point, "o", color=f"C{models.index(model)}", label=label)
                axes.annotate(str(place), point, xytext=(5, 3), textcoords="offset points", fontsize=8)
        axes.set(xscale="log", xlabel="seconds to train and test", ylabel=f"{part} {entries[0].metric}")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:])
