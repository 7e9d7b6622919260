from importlib import import_module
from typing import NamedTuple

import pytest

KERNELS = [
    "feature_sgd._wave",
    "least_squares._pull",
    "lookup._find",
    "pairwise_sgd._wave",
    "sampling._draw",
    "top_k._search",
    "waves._apply",
]


class Launch(NamedTuple):
    kernel: str
    grid: tuple
    arguments: tuple
    constants: dict


class Recorder:
    """Stands where a Triton kernel does, and lists its launches."""

    def __init__(self, name, kernel, launches):
        self.name, self.kernel, self.launches = name, kernel, launches

    def __getitem__(self, grid):
        def launch(*arguments, **constants):
            self.launches.append(Launch(self.name, grid, arguments, constants))
            if self.launches.run:
                self.kernel[grid](*arguments, **constants)

        return launch


class Launches(list):
    kernels = KERNELS
    run = True  # set it to False to count launches that would take the interpreter too long


@pytest.fixture
def launches(monkeypatch):
    """Every launch of a Triton kernel, from now on."""
    pytest.importorskip("triton")
    launches = Launches()
    for name in KERNELS:
        module, _, kernel = f"penchant.kernels.cuda.{name}".rpartition(".")
        monkeypatch.setattr(f"{module}.{kernel}", Recorder(name, getattr(import_module(module), kernel), launches))
    return launches
