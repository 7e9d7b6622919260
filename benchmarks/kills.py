"""Runs that are killed at random moments end as unbroken ones do: python -m benchmarks.kills [KILLS]

Each attempt is forked, so that a kill falls in the work and not in the imports. Checkpoints are made frequent, so
that some kills fall in the middle of one.
"""

import multiprocessing
import os
import random
import sys
import tempfile
from itertools import cycle
from pathlib import Path
from time import perf_counter

import torch

import penchant
import penchant.cli.trial
from penchant.cli import train
from penchant.training import checkpoints

KILLS_A_RUN = 8
MODELS = [["model=bpr", "model.factors=16"], ["model=ials"], ["model=mf"], ["model=svdpp"]]


def attempt(arguments: list[str], seconds: float | None) -> bool:
    """Run a training command, and kill it after `seconds`. Returns whether it finished first."""

    def quietly() -> None:
        sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
        train.main([*arguments, "threads=1", "resume=true"])

    process = multiprocessing.get_context("fork").Process(target=quietly)
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    if process.exitcode > 0:
        raise RuntimeError(f"{arguments} failed")
    return process.exitcode == 0


def main(wanted: int) -> None:
    checkpoints.SECONDS_BETWEEN_CHECKPOINTS = 0.05
    draws, kills, folder = random.Random(0), 0, tempfile.mkdtemp()
    spans = {}
    for runs, model in enumerate(cycle(MODELS), 1):
        whole, broken = (f"{folder}/{name}" for name in (model[0][6:], runs))
        if whole not in spans:
            start = perf_counter()
            attempt([*model, f"out={whole}"], None)
            spans[whole] = perf_counter() - start
        for limit in [*(draws.uniform(0, spans[whole] / 2) for _ in range(KILLS_A_RUN)), None]:
            if attempt([*model, f"out={broken}"], limit):
                break
            kills += 1
        ours, theirs = (penchant.load(path, threads=1).model.state_dict() for path in (broken, whole))
        torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
        if kills >= wanted:
            print(f"{kills} kills over {runs} runs, and every run ended with the weights of an unbroken one.")
            return


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50)
