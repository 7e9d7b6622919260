"""Fits alone, and beside busy processes: python -m benchmarks.busy_machine

With one busy process for each core, a fit gets half of the machine, so 2x is the least slowdown to expect.
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from timeit import timeit

import penchant
from benchmarks.common import events

EPOCHS = {"ials": 15, "bpr": 10, "mf": 40, "svdfeature": 3, "als": 10, "itemknn": 1, "softmax": 1, "bayes": 3}


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["ials", "bpr", "mf", "svdfeature", "als", "itemknn"])
    parser.add_argument("--busy", type=int, default=os.process_cpu_count())
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    rows = events("small")[0][["user", "item", "rating"]]
    print(f"{len(rows):,} interactions, beside {options.busy} busy processes")
    for name in options.models:
        fit = partial(penchant.fit, name, rows, epochs=EPOCHS.get(name, 1))
        fit()  # compiles the kernels
        alone, beside = [], []
        for _ in range(options.repeats):
            alone.append(timeit(fit, number=1))
            with busy_processes(options.busy):
                beside.append(timeit(fit, number=1))
        ratios = [seconds / statistics.median(alone) for seconds in beside]
        slowdown = f"{statistics.median(ratios):.1f}x as long ({min(ratios):.1f} to {max(ratios):.1f})"
        print(f"  {name:<10} {statistics.median(alone):6.2f} s alone; {slowdown}", flush=True)


if __name__ == "__main__":
    main()
