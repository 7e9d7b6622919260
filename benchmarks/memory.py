"""Peak memory of a whole default run from a CSV file, over the imports: python -m benchmarks.memory (Linux)"""

import multiprocessing
import re
from pathlib import Path

import pandas as pd

import penchant
from benchmarks.common import events_file


def kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def measure(model: str, path: Path, validate: bool) -> None:
    penchant.fit(model, epochs=1)
    before = kilobytes("VmRSS")
    if validate:
        penchant.Model.registry[model].max_epochs = 2
    penchant.fit(model, path, epochs=None if validate else 2)
    work = "split, validate, test and refit" if validate else "fixed epochs"
    print(f"{path.stem:<6} {model:<5} {work:<32} {(kilobytes('VmHWM') - before) / 2**20:.2f} GiB", flush=True)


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
