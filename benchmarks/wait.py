"""Where the time of a whole run goes: python -m benchmarks.wait model=bpr data.path=plays.csv

It runs twice, first with no compiled kernels. Nothing slow is imported here, so that imports count.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pkgutil import resolve_name
from time import perf_counter
from typing import Any

from penchant.cli.startup import run_and_exit, slow_imports

PARTS = {
    "reading": "penchant.training.config:RunConfig.dataset",
    "splitting": "penchant.datamodules.data.holdout:split",
    "training and validation": "penchant.training.learner:Learner.validate",
    "testing": "penchant.training.learner:Learner.test",
    "refit": "penchant.training.learner:Learner.fit",
    "saving": "penchant.serving.recommender:Recommender.save",
    "TensorBoard": "penchant.training.tensorboard:show",
}


def timed_run(arguments: list[str]) -> None:
    from penchant.cli import train

    start = perf_counter()
    with slow_imports():
        resolve_name("penchant.cli.trial")
    seconds = Counter({"imports": perf_counter() - start})

    def timed(part: str, function: Any) -> Any:
        def call(*given: Any) -> Any:
            began, result = perf_counter(), function(*given)
            seconds[part] += perf_counter() - began
            return result

        return call

    for part, path in PARTS.items():
        module, _, name = path.partition(":")
        owner, _, name = name.rpartition(".")
        owner = resolve_name(f"{module}:{owner}")
        setattr(owner, name, timed(part, getattr(owner, name)))
    train.main(arguments)
    seconds["the rest"] = perf_counter() - start - seconds.total()
    print("\n" + ", ".join(f"{part} {each:.2f}" for part, each in seconds.items()))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for title in ("first", "second"):
            command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], f"out={folder}/{title}"]
            start = perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": folder, "TIMED_RUN": "1"}
            done = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
            print(f"{title} run, {perf_counter() - start:.1f} s: {done.stdout.splitlines()[-1]}")


if __name__ == "__main__":
    run_and_exit(lambda: timed_run(sys.argv[1:])) if "TIMED_RUN" in os.environ else main()
