"""Finished runs, sorted into a leaderboard for each split, with paired tests of their differences."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
from omegaconf import OmegaConf

from penchant.errors import InputError, suggest
from penchant.evaluation.monitors import higher_is_better
from penchant.evaluation.significance import Difference, averaged, holm, paired_difference
from penchant.storage.group_results import GroupResults, read_group_results

SPLIT_SETTINGS = "path", "val_path", "test_path", "split", "holdout", "fold", "folds", "min_value", "k_core"


@dataclass
class Run:
    folder: Path
    metrics: dict[str, Any]
    config: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> Run:
        try:
            config: Any = OmegaConf.to_container(OmegaConf.load(folder / "config.yaml"))
            return cls(folder, json.loads((folder / "metrics.json").read_text(encoding="utf-8")), config)
        except (OSError, ValueError) as error:
            raise InputError(f"{folder} is not a whole run: {error}.") from None

    @cached_property
    def groups(self) -> GroupResults | None:
        return read_group_results(self.folder)

    @property
    def monitor(self) -> str:
        """The metric that picked the epoch. In an older run that does not name it, it is the first one listed."""
        return self.metrics.get("eval", {}).get("monitor") or next(
            iter(self.metrics.get("val") or self.metrics["test"])
        )

    def rows(self, part: str) -> str | None:
        """A key that is equal for two runs only if their "val" or "test" rows are. Older runs use their settings."""
        if part not in self.metrics:
            return None
        data = self.config["data"]
        seed = self.metrics.get("split") in ("random", "users") and self.config["seed"]
        settings = [self.metrics["data"]["interactions"], self.monitor, seed, *map(data.get, SPLIT_SETTINGS)]
        # A model that scores users from their features is tested on more of them.
        return str([self.metrics.get("fingerprints", {}).get(part) or settings, self.metrics[part].get("users")])

    @property
    def settings(self) -> str:
        """A key of all the run's settings but the seeds and the fold."""
        config, data = self.config, self.config["data"] | {"fold": None, "seed": None}
        refit = config["refit"] and data["test_path"] is not None  # which changes the model that is tested
        chosen = [self.metrics["model"], config["model"], config["epochs"], self.monitor, data, refit]
        return json.dumps([*chosen, self.metrics["data"]["interactions"], "test" in self.metrics], sort_keys=True)


@dataclass(eq=False)
class Entry:
    """Runs that differ only in their seed or fold."""

    runs: list[Run] = field(default_factory=list)
    label: str = ""

    @property
    def model(self) -> str:
        return self.runs[0].metrics["model"]

    @property
    def seconds(self) -> float:
        return mean(run.metrics["seconds"] for run in self.runs)

    def values(self, part: str, metric: str) -> list[float]:
        return [run.metrics[part][metric] for run in self.runs if metric in run.metrics.get(part, {})]

    def splits(self, part: str) -> frozenset[str | None]:
        return frozenset(run.rows(part) for run in self.runs)

    def group_totals(self, metric: str) -> dict[str | None, tuple[np.ndarray, np.ndarray]]:
        """For each split, the groups' totals, averaged over seeds, and their counts, if every run has them."""
        by_split = defaultdict(list)
        for run in self.runs:
            if not run.groups or metric not in run.groups.totals or len(run.groups.counts) < 2:
                return {}
            by_split[run.rows("test")].append(run.groups)
        return {
            split: (np.mean([each.totals[metric] for each in results], 0), results[0].counts)
            for split, results in by_split.items()
        }


class PairedTest(NamedTuple):
    p_value: float
    corrected: float


@dataclass
class Leaderboard:
    """Entries on the same splits, best first by the first of `metrics`."""

    entries: list[Entry]
    metrics: list[str]

    def __post_init__(self) -> None:
        metric, sign = self.metrics[0], -1 if higher_is_better(self.metrics[0]) else 1
        part = self.ranked_by
        self.entries.sort(key=lambda entry: sign * mean(entry.values(part, metric) or [sign * np.inf]))
        for entry in self.entries:
            entry.label = _label(entry, [other for other in self.entries if other.model == entry.model])

    @property
    def ranked_by(self) -> str:
        """The part that ranks the entries: "val" if they all have the same validation rows, or else "test"."""
        shared = len({entry.splits("val") for entry in self.entries}) == 1
        return "val" if shared and all(entry.values("val", self.metrics[0]) for entry in self.entries) else "test"

    @property
    def title(self) -> str:
        runs = self.entries[0].runs
        data, metrics, splits = runs[0].config["data"], runs[0].metrics, len({run.rows("val") for run in runs})
        how = "tested on data.test_path" if data["test_path"] else f"split {metrics.get('split', 'none')}"
        how += f", {splits} splits" if splits > 1 else "" if data.get("fold") is None else f", fold {data['fold']}"
        source = data["path"] or "the built-in data"
        return f"{self.metrics[0]} on {source}, {metrics['data']['interactions']:,} interactions, {how}"

    @property
    def reference(self) -> Entry | None:
        """The first entry that was tested. The tables show each other's difference from it."""
        return next((entry for entry in self.entries if entry.values("test", self.metrics[0])), None)

    @cached_property
    def tests(self) -> dict[tuple[Entry, Entry, str], PairedTest]:
        """Paired tests of every two entries on every metric, corrected together, since any might have come first."""
        p_values = {}
        for metric in self.metrics:
            totals = {entry: found for entry in self.entries if (found := entry.group_totals(metric))}
            for first, second in combinations(totals, 2):
                differences: list[Difference] = [
                    paired_difference(ours, totals[second][split][0], counts)
                    for split, (ours, counts) in totals[first].items()
                ]
                p_values[first, second, metric] = averaged(differences).p_value
        corrected = holm(list(p_values.values()))
        return {key: PairedTest(p_values[key], each) for key, each in zip(p_values, corrected, strict=True)}

    def test_of(self, entry: Entry, metric: str) -> PairedTest | None:
        return self.tests.get((self.reference, entry, metric)) if self.reference else None


def _label(entry: Entry, same_model: list[Entry]) -> str:
    """The model, and the settings in which it differs from its other entries."""

    def settings(each: Entry) -> dict[str, Any]:
        metrics, config = each.runs[0].metrics, each.runs[0].config
        return metrics["settings"] | {"epochs": config["epochs"], "monitor": each.runs[0].monitor}

    others = list(map(settings, same_model))
    differing = {name: value for name, value in settings(entry).items() if any(o.get(name) != value for o in others)}
    texts = (
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}" for name, value in differing.items()
    )
    return " ".join([entry.model, *(text[:40] for text in texts)])


def _entries(paths: list[Path]) -> list[Entry]:
    """The runs under the paths, grouped into entries. Tested entries come first."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not (files := sorted(path.expanduser().rglob("metrics.json"))):
            raise InputError(f"{path} holds no finished run: there is no metrics.json in it.")
        folders |= {file.resolve(): file.parent for file in files}
    runs = [run for run in map(Run.read, folders.values()) if run.metrics.keys() & {"val", "test"}]
    entries: dict[str, Entry] = defaultdict(Entry)
    tested = set()
    for run in sorted(runs, key=lambda run: "test" not in run.metrics):
        fit = json.dumps(
            [run.config["model"], run.config["epochs"], run.config["seed"], run.rows("val")], sort_keys=True
        )
        if "test" in run.metrics:
            tested.add(fit)
        elif fit in tested:  # a search's trial, beside the whole run of its settings
            continue
        entries[run.settings].runs.append(run)
    return list(entries.values())


def leaderboards(paths: list[Path], metrics: list[str] | None = None) -> list[Leaderboard]:
    """Sort finished runs into leaderboards. Metrics compare only on the same rows, so each split has its own.

    Args:
        paths: Run folders, or folders of them.
        metrics: What to show, of which the first ranks the runs. By default, the one that most runs monitored.

    Returns:
        A leaderboard for each set of splits.
    """
    grouped: dict[frozenset[str | None], list[Entry]] = defaultdict(list)
    by_validation: dict[frozenset[str | None], frozenset[str | None]] = {}  # untested entries join by this
    for entry in _entries(paths):
        val, test = entry.splits("val"), entry.splits("test")
        by_validation.setdefault(val, val if None in test else test)
        grouped[by_validation[val] if None in test else test].append(entry)
    found = []
    for entries in grouped.values():
        runs = [run for entry in entries for run in entry.runs]
        known = {name for run in runs for part in ("val", "test") for name in run.metrics.get(part, {})}
        for name in set(metrics or []) - known:
            raise InputError(f"The run in {runs[0].folder} has no metric {name}. {suggest(name, known)}")
        [(usual, _)] = Counter(run.monitor for run in runs).most_common(1)
        found.append(Leaderboard(entries, list(dict.fromkeys(metrics or [usual]))))
    return found
