import os
import time

import psutil
import pytest
import torch
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from penchant.kernels.thread_pools import sleeping_threads


def running_threads():
    """How many other threads of this process are on a core or waiting for one, just after a parallel operation."""
    torch.ones(2**17).add_(1)
    time.sleep(0.0005)
    threads = [thread.id for thread in psutil.Process().threads() if thread.id != os.getpid()]
    return sum(psutil.Process(thread).status() == psutil.STATUS_RUNNING for thread in threads)


def test_an_idle_torch_thread_sleeps():
    if not ThreadpoolController().select(prefix="libgomp").lib_controllers:
        pytest.skip("needs GNU OpenMP")
    with sleeping_threads():
        assert min(running_threads() for _ in range(20)) == 0


def test_the_host_gets_its_settings_back_even_from_calls_that_overlap():
    with threadpool_limits(2):
        before, first, second = threadpool_info(), sleeping_threads(), sleeping_threads()
        first.__enter__(), second.__enter__()
        assert {pool["num_threads"] for pool in threadpool_info() if pool.get("threading_layer") == "pthreads"} == {1}
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        assert threadpool_info() == before
