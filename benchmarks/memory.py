"""Peak memory of a whole default run from a CSV file, over the imports: python -m benchmarks.memory (Linux)"""

import multiprocessing
from pathlib import Path

import pandas as pd
import psutil

import penchant
from benchmarks.common import events_file, peak_gigabytes


def measure(model: str, path: Path, validate: bool) -> None:
    penchant.fit(model, epochs=1)
    before = psutil.Process().memory_info().rss
    if validate:
        penchant.Model.registry[model].max_epochs = 2
    penchant.fit(model, path, epochs=None if validate else 2)
    work = "split, validate, test and refit" if validate else "fixed epochs"
    print(f"{path.stem:<6} {model:<5} {work:<32} {(peak_gigabytes() * 1e9 - before) / 2**30:.2f} GiB", flush=True)


def main() -> None:
    for shape in ("films", "music"):
        path = events_file(shape).with_suffix(".csv")
        if not path.exists():
            pd.read_parquet(events_file(shape), columns=["user", "item", "plays"]).to_csv(path, index=False)
        for model in ("ials", "bpr"):
            for validate in (False, True):
                process = multiprocessing.get_context("spawn").Process(target=measure, args=(model, path, validate))
                process.start()
                process.join()


if __name__ == "__main__":
    main()
