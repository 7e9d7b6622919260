"""Whole default runs beside each other: python -m benchmarks.whole_runs FOLDER

`softmax` beside `bpr` on half a million generated rows, and `ensemble` beside the sum of its members on the data in
FOLDER. Each is a call of `penchant.fit` with no settings: it splits, validates, tests and refits.
"""

import argparse
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import penchant
from penchant.datamodules.data import synthetic

FILES = {
    "lastfm": "lastfm-2k/user_artists.dat",
    "movielens": "ml-latest-small/ratings.csv",
    "retail": "online-retail/retail.csv.gz",
}


def timed(model: str, data: Any, repeats: int) -> tuple[float, Any]:
    """The least seconds of a run, and its model. Only the first run can include compiling."""
    runs = []
    for _ in range(repeats):
        start, processor_start = perf_counter(), process_time()
        recommender = penchant.fit(model, data)
        runs.append((perf_counter() - start, process_time() - processor_start))
    (seconds, processor), (metric, value) = min(runs), next(iter(recommender.metrics["val"].items()))
    print(f"  {model:<10} {seconds:6.1f} s, {processor:6.1f} s of processor time, val/{metric} {value:.4f}", flush=True)
    return seconds, recommender.model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=["bpr", "softmax", *FILES], default=["softmax", *FILES])
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    if {"bpr", "softmax"} & {*options.only}:
        plays = synthetic.generate(12_000, 6000, 850_000).events()[["user", "item", "plays"]]
        print(f"{len(plays):,} generated rows")
        bpr, _ = timed("bpr", plays, options.repeats)
        if "softmax" in options.only:
            print(f"  softmax takes {timed('softmax', plays, options.repeats)[0] / bpr:.2f} times as long as bpr")
    for name in filter(FILES.get, options.only):
        print(name)
        whole, ensemble = timed("ensemble", path := options.folder / FILES[name], options.repeats)
        members = sum(timed(member.name, path, options.repeats)[0] for member in ensemble.listed)
        print(f"  ensemble takes {whole / members:.2f} times as long as its members")


if __name__ == "__main__":
    main()
