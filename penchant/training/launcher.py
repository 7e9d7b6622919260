"""The processes of a distributed job. The first rank runs the command, and the others run what it sends them.

Lightning's DDP averages the gradients, but its launchers cannot start these ranks. `ddp` runs the whole command again
in each process, so each would repeat a sweep and write the run folder. `ddp_spawn` starts new processes for each of a
run's fits, and loses the callbacks' state. Both meet on a port that is open to the network.
"""

import atexit
import gc
import os
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from penchant.datamodules.data import spill
from penchant.errors import Diverged, InputError, RankLost
from penchant.kernels import ranks, return_freed_memory
from penchant.training.checkpoints import STOPS
from penchant.training.environment import world_size
from penchant.training.global_state import thread_limit

STARTING, WAITING = timedelta(minutes=5), timedelta(hours=12)  # the first rank may read or test for a long time


def _join(cuda: bool, **rendezvous: Any) -> None:
    if rendezvous or os.environ.get("LOCAL_WORLD_SIZE") == str(world_size()):
        # gloo has no authentication, and ranks unpickle what they receive. On one machine nobody else need reach them.
        loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    os.environ.setdefault("OMP_NUM_THREADS", str(torch.get_num_threads()))  # or DDP would reset the thread count
    dist.init_process_group("gloo", timeout=STARTING, **rendezvous)
    ranks.groups["cpu"] = dist.new_group(backend="gloo", timeout=WAITING)
    [cuda, *_] = ranks.pooled(cuda)
    if cuda:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        ranks.groups["cuda"] = dist.new_group(backend="nccl")


def _leave(notify_workers: bool = True) -> None:
    if ranks.groups:
        for rank in range(1, ranks.count()) if notify_workers else ():
            ranks.send(None, rank)
        ranks.groups.clear()
        dist.destroy_process_group()


def _is_lost_rank(error: Exception) -> bool:
    """gloo raises a plain RuntimeError, which only its text tells from any other."""
    return isinstance(error, dist.DistError) or (isinstance(error, RuntimeError) and "gloo" in str(error).lower())


def free_memory() -> None:
    """On a rank, give back what the last step left: models and rows in cycles, and freed or spilled pages.

    A lone process does without, since a collection can take longer than a small fit.
    """
    if ranks.count() > 1:
        gc.collect()
        spill.release()
        return_freed_memory()


def serve(**rendezvous: Any) -> None:
    """The main loop of a worker: run each job that the first rank sends. Signals are left to the first rank."""
    try:
        _join(False, **rendezvous)
        for stop in STOPS:
            signal.signal(stop, signal.SIG_IGN)
        while message := ranks.receive():
            work, job, threads = message
            try:
                with thread_limit(threads):
                    work(job)
            except Diverged:  # on every rank at once, and the first reports it
                continue
            del message, job
            free_memory()
        dist.destroy_process_group()
    except Exception as error:
        if not _is_lost_rank(error):
            print(
                f"Rank {ranks.rank()}: {error if isinstance(error, InputError) else traceback.format_exc()}",
                file=sys.stderr,
            )
        os._exit(1)  # closing a broken group can wait for ever


@contextmanager
def _local_ranks(count: int, cuda: bool) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="penchant-ranks-") as folder:
        rendezvous = (Path(folder) / "rendezvous").as_uri()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        workers = [
            subprocess.Popen(
                [sys.executable, "-m", __name__, rendezvous, str(count)], env=environment | {"LOCAL_RANK": str(rank)}
            )
            for rank in range(1, count)
        ]
        try:
            _join(cuda, init_method=rendezvous, rank=0, world_size=count)
            yield
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
            _leave(notify_workers=False)


@contextmanager
def start_ranks(devices: int, nodes: int, device: torch.device) -> Iterator[None]:
    """Join torchrun's processes or, without torchrun, start `devices` − 1 workers on this machine.

    Args:
        devices: The ranks on each machine.
        nodes: The number of machines.
        device: The CPU, or any GPU to give each rank one.
    """
    started, cuda = world_size(), device.type == "cuda"
    if started == 1 and nodes > 1:
        raise InputError(f"trainer.num_nodes={nodes} needs torchrun --nnodes={nodes}, started on each machine.")
    if started > 1 and (started % nodes or (devices > 1 and devices * nodes != started)):
        raise InputError(f"torchrun started {started} ranks, and not trainer.devices × trainer.num_nodes.")
    if cuda and devices > torch.cuda.device_count():
        raise InputError(f"{devices} devices were asked for, but torch finds {torch.cuda.device_count()} GPUs.")
    if started == devices == 1:
        yield
        return
    try:
        if started == 1:
            with _local_ranks(devices, cuda):
                yield
            return
        if not ranks.groups:  # one group serves every trial of a sweep
            _join(cuda)
            atexit.register(_leave)
        yield
    except Exception as error:
        if _is_lost_rank(error):
            raise RankLost("Another rank has died, or cannot be reached.") from None
        raise


@contextmanager
def dispatch[Job](work: Callable[[Job], Any], jobs: Iterable[Job]) -> Iterator[Job]:
    """Send each worker a job, and yield the first job for the caller to run. Local ranks divide the threads.

    Args:
        work: What each worker calls with its job.
        jobs: One for each rank, in order.
    """
    threads = torch.get_num_threads()
    threads = threads if world_size() > 1 else max(threads // ranks.count(), 1)
    try:
        ours = next(remaining := iter(jobs))
        for rank in range(1, ranks.count()):
            ranks.send((work, next(remaining), threads), rank)
        del remaining, jobs  # they may hold a whole model
        free_memory()
        with thread_limit(threads):
            yield ours
    except Diverged:
        raise
    except BaseException:
        _leave(notify_workers=False)  # the others are in the middle of the job, and end when the group does
        raise


if __name__ == "__main__":
    serve(init_method=sys.argv[1], world_size=int(sys.argv[2]), rank=int(os.environ["LOCAL_RANK"]))
