import itertools

import numpy as np
import pytest

from penchant.kernels.cpu import schedule
from penchant.scoped import thread_limit


@pytest.mark.parametrize("threads", [2, 3, 5])
def test_every_example_runs_once_and_a_stage_shares_no_row(threads, monkeypatch):
    calls = []
    monkeypatch.setattr(schedule, "MIN_WORK", 1)
    monkeypatch.setattr(
        schedule, "in_parallel", lambda work, parts: calls.append(list(parts)) or list(map(work, calls[-1]))
    )
    random = np.random.default_rng(threads)
    users = random.permutation(200).astype(np.int32).repeat(random.integers(1, 30, 200))
    items, others = random.integers(0, 3000, (2, len(users)), dtype=np.int32)
    with thread_limit(threads):
        assert schedule.in_stages(len, users, items, others, True, seed=1) == len(users)
    stages = calls[1:]
    ran = np.concatenate([part for stage in stages for part in stage])
    assert sorted(map(tuple, ran)) == sorted(zip(users, items, others, strict=True))
    for stage in stages:
        assert len(stage) == threads
        for first, second in itertools.combinations(stage, 2):
            assert not set(first[:, 0]) & set(second[:, 0])
            assert not set(first[:, 1:].ravel()) & set(second[:, 1:].ravel())


@pytest.mark.parametrize("count", [1, 2, 7, 10])
def test_interleaving_is_a_permutation(count):
    assert sorted(schedule.interleaved(step, count) for step in range(count)) == list(range(count))
