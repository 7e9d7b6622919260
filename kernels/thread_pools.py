"""Makes the thread pools of other libraries sleep while they wait, for the length of a call.

By default an idle OpenMP or OpenBLAS thread spins for milliseconds. On a busy machine it takes the core from the very
thread that it waits for, so that every small torch operation costs a whole time slice.

`OMP_WAIT_POLICY=PASSIVE` cures that, but is read only when the library loads, and would hold for the whole program.
GNU OpenMP also stops spinning while it has more threads than there are CPUs (see GOMP_SPINCOUNT in its manual). So
a spare team of threads is started, sleeps through the call, and ends with it.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from ctypes import CDLL

import torch
from threadpoolctl import ThreadpoolController


@contextmanager
def sleeping_threads() -> Iterator[None]:
    """Make the OpenMP threads of torch and scikit-learn sleep when idle, and keep to torch's thread count.

    OpenBLAS, under NumPy and SciPy, cannot be told to sleep and so gets one thread: do large products in torch.
    Only libraries that are already imported are covered. Entering takes a few milliseconds.
    """
    pools, threads = ThreadpoolController(), torch.get_num_threads()
    with ExitStack() as stack:
        stack.enter_context(pools.select(user_api="openmp").limit(limits=threads))
        for blas in pools.select(internal_api="openblas").lib_controllers:
            if blas.threading_layer == "openmp":  # as FAISS's is: it has no threads of its own
                continue
            if blas.num_threads > 1:  # if not, a call on another thread may have set it, and will put it back
                stack.callback(blas.set_num_threads, blas.num_threads)
                blas.set_num_threads(1)
        owner = stack.enter_context(ThreadPoolExecutor(1))  # a team lasts as long as the thread that started it
        for pool in pools.select(prefix="libgomp").lib_controllers if threads > 1 else ():
            owner.submit(_start_team, pool.dynlib).result()
        yield


def _start_team(openmp: CDLL) -> None:
    """Run a parallel region that does nothing, on one thread more than there are CPUs."""
    openmp.GOMP_parallel(openmp.omp_get_thread_num, None, (os.process_cpu_count() or 1) + 1, 0)
