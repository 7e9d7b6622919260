"""Global state, set for the length of a call and then put back."""

import logging
import math
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException

from penchant.datamodules.data.cgroups import cpu_quota
from penchant.errors import Interrupted


@contextmanager
def thread_limit(threads: int | None) -> Iterator[None]:
    """Set torch's thread count, which the kernels and the readers follow.

    None keeps the current count, unless a container's CPU quota is lower: more threads than that only get throttled.
    """
    before = torch.get_num_threads()
    threads = threads or math.ceil(min(before, cpu_quota()))
    if threads == before:
        yield
        return
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def seed_torch(seed: int, device: torch.device) -> None:
    """Seed the CPU and the given device. `torch.manual_seed` would also seed the GPUs that are not in use."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


class SeedEachEpoch(Callback):
    """Reseeds torch at each epoch, so that a model's random draws, such as dropout, are the same after a resume."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        [seed] = np.random.SeedSequence([self.seed, trainer.current_epoch, 1]).generate_state(1)
        seed_torch(int(seed), module.device)


@contextmanager
def as_first_rank() -> Iterator[None]:
    """Lightning takes its rank from SLURM_PROCID even in an ordinary job, and its loggers write only on rank 0.

    This sets the rank as its strategies do.
    """
    decorator: Any = rank_zero_only
    before, decorator.rank = decorator.rank, 0
    try:
        yield
    finally:
        decorator.rank = before


@contextmanager
def deterministic_algorithms(wanted: bool) -> Iterator[None]:
    """Make torch and the kernels choose algorithms that repeat exactly, if `wanted`."""
    before = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    if wanted:
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        if wanted:
            torch.use_deterministic_algorithms(before, warn_only=only_warned)


@contextmanager
def seeded(seed: int, deterministic: bool, device: torch.device) -> Iterator[None]:
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus), deterministic_algorithms(deterministic):
        seed_torch(seed, device)
        yield


@contextmanager
def stoppable() -> Iterator[None]:
    """Make SIGTERM raise an exception, as Ctrl-C does. By default it would end the process with no clean-up."""

    def stop(number: int, _: object) -> None:
        raise Interrupted(number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silences Lightning's tips, and lets Ctrl-C be the usual exception instead of an exit."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels, on_interrupt = [logger.level for logger in loggers], signal.getsignal(signal.SIGINT)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        except SIGTERMException:
            raise SystemExit(128 + signal.SIGTERM) from None  # Lightning would exit with success
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            raise
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
            if threading.current_thread() is threading.main_thread() and on_interrupt is not None:
                signal.signal(signal.SIGINT, on_interrupt)
