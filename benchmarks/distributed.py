"""Several ranks beside one, in quality and in bytes: python -m benchmarks.distributed FOLDER [RANKS] [MODEL ...]

FOLDER holds lastfm-2k and ml-latest-small. Epochs are fixed, and figures are means over the seeds.
"""

import sys
from pathlib import Path

import numpy as np
import torch

import penchant
from penchant.datamodules.data.holdout import split
from penchant.kernels import ranks
from penchant.training import launcher
from penchant.training.config import RunConfig
from penchant.training.pipeline import train

PLAYS, RATINGS = "lastfm-2k/user_artists.dat", "ml-latest-small/ratings.csv"
CASES = {
    "ials": (PLAYS, 10, 1),
    "als": (RATINGS, 10, 1),
    "bpr": (PLAYS, 100, 5),
    "mf": (RATINGS, 40, 2),
    "svdpp": (RATINGS, 30, 2),
    "svdfeature": (RATINGS, 20, 2),
}


def quality(folder: Path, name: str) -> float:
    (file, epochs, seeds), figures = CASES[name], []
    for seed in range(seeds):
        data = {"path": folder / file, "split": "random", "holdout": 0.15}
        run_config = RunConfig.from_keywords(name, data, epochs=epochs, seed=seed, refit=False)
        metrics = train(run_config, dataset := run_config.dataset(), split(dataset, seed)).metrics
        figures += [next(iter(metrics[part].values())) for part in ("val", "test")]
    return float(np.mean(figures))


def bytes_an_epoch(folder: Path, name: str) -> float:
    counts = [ranks.exchanged_bytes]
    for epochs in (1, 3):
        penchant.fit(name, folder / CASES[name][0], epochs=epochs)
        counts.append(ranks.exchanged_bytes)
    return np.diff(counts, 2).item() / 2


def main(folder: Path, count: int, names: list[str]) -> None:
    alone = {name: quality(folder, name) for name in names}
    with launcher.start_ranks(count, 1, torch.device("cpu")):
        for name in names:
            together, size = quality(folder, name), bytes_an_epoch(folder, name)
            change = f"{together / alone[name] - 1:+.2%}"
            print(f"{name:<11} {alone[name]:.4f} {together:.4f} {change} {size / 1e6:.1f} MB an epoch", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 4, sys.argv[3:] or list(CASES))
