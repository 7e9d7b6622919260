"""The large generated shapes, and timing side by side."""

import re
import statistics
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_matrix

from penchant.datamodules.data import synthetic

SHAPES = {
    "films": (138_000, 27_000, 37_000_000),
    "music": (360_000, 290_000, 27_000_000),
    "medium": (60_000, 20_000, 15_000_000),
    "small": (9000, 4000, 3_000_000),
}
CACHE = Path(tempfile.gettempdir()) / "penchant-benchmarks"


def events_file(shape: str) -> Path:
    path = CACHE / f"{shape}.parquet"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        service = synthetic.generate(*SHAPES[shape])
        columns = {
            "user": service.users,
            "item": service.items,
            "plays": service.plays,
            "rating": service.ratings,
            "time": service.times,
        }
        frame = pd.DataFrame(columns)
        frame["held_out"] = np.random.default_rng(0).random(len(frame)) < 0.05
        frame.to_parquet(path)
    return path


def events(shape: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training rows, and a random 5% held out."""
    frame = pd.read_parquet(events_file(shape))
    held_out = frame.pop("held_out")
    return frame[~held_out], frame[held_out]


def play_matrices(shape: str) -> tuple[csr_matrix, csr_matrix]:
    train, test = (csr_matrix((part.plays, (part.user, part.item)), SHAPES[shape][:2]) for part in events(shape))
    return train, test


def peak_gigabytes() -> float:
    """This process's peak memory, on Linux."""
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def installed(peer: str) -> bool:
    """Whether a peer library can be imported. If not, this prints a note."""
    if find_spec(peer) is None:
        print(f"{peer} is not installed, and is left out.")
    return find_spec(peer) is not None


def side_by_side(contestants: dict[str, Callable[[], Any]], repeats: int) -> dict[str, tuple[list[float], Any]]:
    """Each contestant's times and last result. They take turns, so that a slow spell hits them all."""
    results: dict[str, tuple[list[float], Any]] = {name: ([], None) for name in contestants}
    threads = torch.get_num_threads()
    for _ in range(repeats):
        for name, call in contestants.items():
            start = perf_counter()
            outcome = call()
            results[name] = [*results[name][0], perf_counter() - start], outcome
            torch.set_num_threads(threads)  # LensKit lowers it, and with it OpenMP's, for the whole process
    return results


def print_race(title: str, results: dict[str, tuple[list[float], Any]], quality: Callable[[Any], str]) -> None:
    medians = {name: statistics.median(times) for name, (times, _) in results.items()}
    ours = medians["penchant"]
    print(f"\n{title}")
    for name, (times, outcome) in results.items():
        spread = f"{min(times):.3g} to {max(times):.3g}"
        print(
            f"  {name:<16} {medians[name]:8.3g} s ({spread})  {medians[name] / ours:5.1f}x  {quality(outcome)}",
            flush=True,
        )
