"""How kernels are spread over cores.

Numba's own `parallel=True` shares OpenMP with torch, spins under contention and breaks after a fork.
A plain pool has none of these faults, and follows `torch.get_num_threads()`, so one setting governs both.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch

MIN_WORK = 4096  # rows touched; below this, waking a thread costs more than it saves
SPANS_PER_THREAD = 8  # so that the others take over the work of a thread that has to share its core


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="penchant")


def in_parallel[Part, Result](work: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """Call `work` on each part, and return the results in order. Whichever thread is free takes the next part."""
    parts = list(parts)
    helpers = min(torch.get_num_threads(), len(parts)) - 1
    waiting = iter(enumerate(parts))
    results: list[Any] = [None] * len(parts)

    def drain() -> None:
        for position, part in waiting:
            results[position] = work(part)

    futures = [_pool(os.getpid(), torch.get_num_threads() - 1).submit(drain) for _ in range(helpers)]
    try:
        drain()
    finally:
        futures = [future for future in futures if not future.cancel()]  # one that has not begun has nothing left to do
        wait(futures)
    for future in futures:
        future.result()
    return results


def even_spans(count: int, work_each: float = 1, per_thread: int = SPANS_PER_THREAD) -> list[tuple[int, int]]:
    """`range(count)` cut into equal spans, up to `per_thread` for each thread."""
    parts = int(min(per_thread * torch.get_num_threads(), count, count * work_each // MIN_WORK)) or 1
    return list(pairwise(count * part // parts for part in range(parts + 1)))


def balanced_spans(indptr: np.ndarray, row_cost: int = 8) -> list[tuple[int, int]]:
    """Spans of sparse rows with about equal work, several a thread so that none waits long."""
    work = indptr + row_cost * np.arange(len(indptr))
    parts = min(SPANS_PER_THREAD * torch.get_num_threads(), work[-1] // MIN_WORK) or 1
    return list(pairwise(np.searchsorted(work, np.arange(parts + 1) * work[-1] // parts).tolist()))
