"""Each rank's peak memory beside one process's, on a folder of Parquet parts (Linux):

    python -m benchmarks.parts_memory [--rows 100000000] [--ranks 4] [--epochs 2] [MODEL ...] [--set seed=1 ...]

A run is a whole `penchant train`: read, split, train, test, refit and save. Memory is a process's peak resident size,
with its imports and mapped files. Both saved models are scored on the same rows, which neither run saw.
"""

import argparse
import atexit
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import penchant
from benchmarks.common import CACHE, peak_gigabytes
from penchant.cli import train
from penchant.datamodules.data import synthetic

USERS, ITEMS, LISTENS, FILES = 16_000, 27_000, 4_000_000, 8  # of one copy; each further copy has users of its own


def written(rows: int) -> tuple[Path, pd.DataFrame]:
    """A folder with about that many rows, where every file has rows of most users, and some held-out rows."""
    service, random = synthetic.generate(USERS, ITEMS, LISTENS), np.random.default_rng(0)
    table = pd.DataFrame({"user": service.users, "item": service.items, "rating": service.ratings})
    held_out = random.random(len(table)) < 0.1
    kept, folder = table[~held_out], CACHE / f"parts-{rows}"
    if not (folder / f"{FILES - 1}.parquet").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(FILES):
            part = kept[number::FILES]
            copies = [part.assign(user=part.user + copy * USERS) for copy in range(round(rows / len(kept)) or 1)]
            pd.concat(copies).to_parquet(folder / f"{number}.parquet", index=False)
    return folder, table[held_out]


def train_and_report(arguments: list[str]) -> None:
    """What each process runs. It prints its rank, and its peak before and after the run."""
    from penchant.cli import trial  # noqa: F401, so that the imports are in the first figure

    imports, rank = peak_gigabytes(), os.environ.get("RANK", 0)
    atexit.register(lambda: print(f"peak {rank} {imports} {peak_gigabytes()}", flush=True))
    train.main(arguments)


def run(settings: list[str], folder: Path, held_out: pd.DataFrame, ranks: int) -> tuple[np.ndarray, float]:
    """Each rank's two peaks, and the saved model's NDCG@10 or RMSE."""
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"] * (ranks > 1)
    with tempfile.TemporaryDirectory() as out:
        fixed = f"data.path={folder}", f"out={out}", "trainer.accelerator=cpu", "logger=csv"
        command = [sys.executable, *torchrun, "-m", __spec__.name, "train", *settings, *fixed]
        lines = subprocess.check_output(command, text=True).splitlines()
        metrics = penchant.load(out).evaluate(held_out)
    peaks = np.array(sorted(list(map(float, line.split()[1:])) for line in lines if line.startswith("peak ")))
    return peaks[:, 1:], metrics.get("ndcg@10") or metrics["rmse"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["ials", "bpr", "mf"])
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--set", nargs="+", default=[], help="further settings of both runs")
    arguments = parser.parse_args()
    data = written(arguments.rows)
    for model in arguments.models:
        settings = [f"model={model}", f"epochs={arguments.epochs}", *arguments.set]
        ([alone], expected), (peaks, quality) = (run(settings, *data, ranks) for ranks in (1, arguments.ranks))
        shares = peaks[:, 1].max() / alone[1], np.diff(peaks).max() / np.diff(alone).item()
        print(
            f"{model:<5} one process {alone[1]:.2f} GB, of which imports {alone[0]:.2f}; ranks {peaks[:, 1].round(2)} "
            f"GB: {shares[0]:.0%}, or {shares[1]:.0%} without imports; {expected:.4f} and {quality:.4f}",
            flush=True,
        )


if __name__ == "__main__":
    train_and_report(sys.argv[2:]) if sys.argv[1:2] == ["train"] else main()
