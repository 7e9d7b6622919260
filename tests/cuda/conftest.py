from dataclasses import replace
from importlib import import_module
from typing import NamedTuple

import pytest
import torch
from lightning import Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy

from penchant import kernels
from penchant.kernels import twins
from penchant.training import devices, fitting, global_state
from tests import HAS_GPU
from tests.cuda.pretend import GPU, DeviceError, GPUGenerator, PretendGPU, marked, on_gpu, tensors_in

KERNELS = [
    "feature_sgd._wave",
    "least_squares._pull",
    "lookup._find",
    "pairwise_sgd._wave",
    "sampling._draw_by_weight",
    "sampling._draw_uniformly",
    "shuffle._shuffle",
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
                with torch._C.DisableTorchFunction():  # the interpreter reads even a pretend GPU's memory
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


class AnyDevice(CPUAccelerator):
    def setup_device(self, device):
        pass


def _trainer_on_pretend_gpu(accelerator, devices, **settings):
    if accelerator == "cpu":
        return Trainer(accelerator="cpu", **settings)
    return Trainer(**settings | {"strategy": SingleDeviceStrategy(GPU, AnyDevice())})


def _quick_twin(primitive):
    """The twin if it is plain torch. The interpreter is slow, so the CPU's version stands in for a Triton one."""
    twin = twins.cuda_twin(primitive)
    if not any(name.startswith(f"{twin.__module__.rpartition('.')[2]}.") for name in KERNELS):
        return twin

    def stand_in(*arguments, **keywords):
        with torch._C.DisableTorchFunction():
            if not all(map(on_gpu, tensors_in((arguments, keywords)))):
                raise DeviceError(f"{primitive.__name__} got a tensor on the CPU.")
            result = primitive(*arguments, **keywords)
            return marked(torch.tensor(result) if isinstance(result, float) else result)

    return stand_in


@pytest.fixture
def pretend_gpu(monkeypatch, tmp_path):
    """Penchant finds a GPU that has passed its checks. Its tensors are CPU tensors that follow a GPU's rules."""
    pytest.importorskip("triton")
    if HAS_GPU:
        pytest.skip("there is a real GPU")
    make_trainer = fitting._trainer

    def trainer(outputs, *arguments):
        return make_trainer(replace(outputs, trainer_class=_trainer_on_pretend_gpu), *arguments)

    def generator(seed, device):
        return (GPUGenerator if device.type == "cuda" else torch.Generator)().manual_seed(seed)

    monkeypatch.setattr(devices, "has_gpu", lambda: True)
    monkeypatch.setattr(devices, "current_gpu", lambda: GPU)
    monkeypatch.setattr(devices, "free_bytes", lambda device: 2**36)
    monkeypatch.setattr(fitting, "_trainer", trainer)
    monkeypatch.setattr(fitting, "seeded", lambda *seed: global_state.seeded(*seed[:2], torch.device("cpu")))
    monkeypatch.setattr(kernels, "seeded_generator", generator)
    monkeypatch.setattr(kernels, "cuda_twin", _quick_twin)
    monkeypatch.setattr(twins, "describe_gpu", lambda device: "Pretend")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    twins._passes.cache_clear(), twins._fault.cache_clear(), devices._warn_once.cache_clear()
    (passes := twins._passes(GPU)).mkdir(parents=True)
    for name in twins.PRIMITIVES:
        (passes / name).touch()
    with PretendGPU():
        yield passes


@pytest.fixture
def gpu(request, monkeypatch):
    """The real GPU if there is one, and otherwise the pretend one."""
    if HAS_GPU:
        monkeypatch.setattr(devices, "has_gpu", torch.cuda.is_available)
    else:
        request.getfixturevalue("pretend_gpu")
