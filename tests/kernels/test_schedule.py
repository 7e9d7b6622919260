import copy
import itertools

import numpy as np
import pandas as pd
import pytest
import torch

from penchant.datamodules.ratings import Ratings
from penchant.datamodules.triples import Triples
from penchant.kernels.cpu import schedule
from penchant.training.global_state import thread_limit
from tests.support import untrained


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


@pytest.mark.parametrize("name", ["mf", "bpr"])
def test_examples_that_share_no_row_step_as_they_would_alone(name):
    """A kernel has several under way at once, and must not mix them up."""
    numbers = torch.arange(41, dtype=torch.int32)
    rows = pd.DataFrame({"user": np.arange(82) % 41, "item": range(82), "rating": np.arange(82) % 5 + 1.0})
    together = untrained(name, rows, factors=20)
    alone = copy.deepcopy(together)
    alone.trainer = together.trainer
    if name == "mf":
        batch = Ratings(together.data, numbers, numbers, 2 * numbers)
    else:
        batch = Triples(numbers, numbers, 41 + numbers[:, None])
    together.on_fit_start(), alone.on_fit_start()
    with torch.no_grad():
        losses = [alone.fused_step(batch[number]) for number in numbers[:, None]]
        assert together.fused_step(batch) == pytest.approx(sum(losses))
    torch.testing.assert_close(together.state_dict(), alone.state_dict(), atol=0, rtol=0)
