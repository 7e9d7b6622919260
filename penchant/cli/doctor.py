"""`penchant doctor`: a report on this installation, to paste into a bug report. It names no path, host or user."""

import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import metadata
from timeit import timeit

import psutil
import torch
from threadpoolctl import threadpool_info

from penchant.api import fit
from penchant.datamodules.data.limits import free_memory
from penchant.datamodules.data.synthetic import generate
from penchant.kernels import twins
from penchant.training import devices
from penchant.training.global_state import thread_limit

PACKAGES = "penchant torch triton lightning numba numpy scipy pandas pyarrow duckdb scikit-learn hydra-core".split()
BENCHMARK_SHAPE = 5000, 2600, 500_000  # users, items and events
BENCHMARK_EPOCHS = 10
GIB = 2**30


def print_report() -> bool:
    """Print the report. Returns whether every check passed."""
    _section("Versions", _versions())
    _section("Machine", _machine())
    faults: dict[str, str | None] = {}
    if devices.has_gpu():
        _section("GPU kernels, against the CPU's", _checks(devices.current_gpu(), faults))
    passed = not any(faults.values())
    _section("Benchmark, after compiling", _benchmark(["cpu", "cuda"] if faults and passed else ["cpu"]))
    return passed


def _section(title: str, lines: Iterator[tuple[str, str]]) -> None:
    print(title)
    for name, value in lines:
        print(f"  {name:<16}{value}", flush=True)


def _versions() -> Iterator[tuple[str, str]]:
    yield "python", platform.python_version()
    for name in PACKAGES:
        version = "not installed"
        with suppress(metadata.PackageNotFoundError):
            version = metadata.version(name)
        yield name, version


def _machine() -> Iterator[tuple[str, str]]:
    yield "system", platform.platform()
    with thread_limit(None):
        threads = torch.get_num_threads()
    yield "cpu", f"{os.process_cpu_count()} cores, {torch.backends.cpu.get_cpu_capability()}; threads: {threads}"
    yield "thread pools", ", ".join(sorted({pool["prefix"] for pool in threadpool_info()}))
    yield "memory", f"{free_memory() / GIB:.1f} of {psutil.virtual_memory().total / GIB:.1f} GiB free"
    yield "torch's CUDA", torch.version.cuda or "none: this is a CPU build"
    if devices.has_gpu():
        gpu = devices.current_gpu()
        yield "gpu", f"{twins.describe_gpu(gpu)}; {devices.free_bytes(gpu) / GIB:.1f} GiB free"
    else:
        yield "gpu", "none found"


def _checks(gpu: torch.device, faults: dict[str, str | None]) -> Iterator[tuple[str, str]]:
    """Runs every check afresh, and fills `faults` with the results."""
    for name in twins.PRIMITIVES:
        faults[name] = twins.disagreement(name, gpu)
        yield name, f"FAILED: {faults[name]}" if faults[name] else "ok"


def _benchmark(device_names: list[str]) -> Iterator[tuple[str, str]]:
    rows = generate(*BENCHMARK_SHAPE).events()[["user", "item", "rating"]]
    yield "data", f"{len(rows):,} generated rows, {BENCHMARK_EPOCHS} epochs"
    for device in device_names:
        for name in ("ials", "mf"):
            fit(name, rows, epochs=1, device=device)
            seconds = timeit(partial(fit, name, rows, epochs=BENCHMARK_EPOCHS, device=device), number=1)
            yield f"{name} on {device}", f"{seconds:.2f} s"
