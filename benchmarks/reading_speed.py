"""From a CSV file with text ids to training tensors, beside pandas, on Linux.

python -m benchmarks.reading_speed [DATA]

If the folder DATA is given, its online-retail/retail.csv.gz is timed too, as it was exported.
"""

import multiprocessing
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from benchmarks.common import events, peak_gigabytes
from benchmarks.scale import written
from penchant.training.config import RunConfig


def shuffled_with_text_ids() -> Iterator[pd.DataFrame]:
    frame = events("films")[0][["user", "item", "plays"]].sample(frac=1, random_state=0)
    yield frame.assign(user="user" + frame.user.astype(str), item="item" + frame["item"].astype(str))


def by_penchant(path: Path | None) -> int:
    return len(RunConfig.from_keywords("ials", {"path": path}).dataset().everything())


def by_pandas(path: Path) -> int:
    frame = pd.read_csv(path, engine="pyarrow")
    return csr_matrix((frame.plays.astype(np.float32), [pd.factorize(frame[side])[0] for side in ("user", "item")])).nnz


def shop_by_pandas(path: Path) -> int:
    frame = pd.read_csv(path, engine="pyarrow", dtype={"StockCode": str}).dropna(subset="CustomerID")
    sides = [pd.factorize(frame[side])[0] for side in ("CustomerID", "StockCode")]
    return csr_matrix((frame.Quantity.astype(np.float32), sides)).nnz


def measure(reader: Callable[[Path], int], path: Path) -> tuple[float, float, int]:
    by_penchant(None)
    before, start = peak_gigabytes(), perf_counter()
    entries = reader(path)
    return perf_counter() - start, peak_gigabytes() - before, entries


def compare(path: Path, peer: Callable[[Path], int]) -> None:
    print(path.name)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        results = pool.starmap(measure, [(reader, path) for reader in [by_penchant, peer] * 3], 1)
    for turn, name in enumerate(["penchant", "pandas"]):
        seconds, memory, entries = zip(*results[turn::2], strict=True)
        spread = f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
        print(f"{name:<9} {spread}  {max(memory):.2f} GB over the imports  {entries[0]:,} entries")


def main() -> None:
    for folder in sys.argv[1:]:
        compare(Path(folder) / "online-retail/retail.csv.gz", shop_by_pandas)
    compare(written("films-text.csv", shuffled_with_text_ids), by_pandas)


if __name__ == "__main__":
    main()
