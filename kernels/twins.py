"""Each primitive's CUDA twin, and the check that the two agree.

A twin is checked before its first use on a GPU. A pass is kept on disk for that GPU, driver and version of the code.
"""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
lazy import platformdirs
lazy import triton
lazy from torch.utils import collect_env

from penchant.errors import GPUFault
from penchant.kernels.memory import moved
from penchant.kernels.trials import TRIALS

TOLERANCE = 0.02  # of a float result's norm; integers must be equal

PRIMITIVES: dict[str, Callable] = {}  # the CPU versions, by name

log = logging.getLogger(__name__)


def cuda_twin(primitive: Callable) -> Callable:
    """Imported on first use, since a CPU build of torch has no Triton."""
    return getattr(import_module(primitive.__module__.replace(".cpu.", ".cuda.")), primitive.__name__)


def on_copies(function: Callable, device: torch.device, *arguments: Any, **keywords: Any) -> Any:
    """Call a function on copies of CPU tensors on a device. Brings back its result, and what it changed in place."""
    copies = moved(arguments, device)
    result = function(*copies, **{name: moved(value, device) for name, value in keywords.items()})
    for original, copy in zip(tree_leaves(arguments), tree_leaves(copies), strict=True):
        if isinstance(original, Tensor) and not torch.equal(original, copy := copy.cpu()):
            original.detach().copy_(copy)
    return moved(result, "cpu")


def disagreement(name: str, device: torch.device) -> str | None:
    """Run a primitive's trial on the CPU and on `device`. Returns what went wrong, or None if they agree."""

    def results(run: Callable) -> list[Tensor]:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            return TRIALS[name](run)

    expected = results(lambda called, *arguments: PRIMITIVES[called](*arguments))
    try:
        found = results(lambda called, *arguments: on_copies(cuda_twin(PRIMITIVES[called]), device, *arguments))
    except Exception as error:  # a missing compiler, an unsupported GPU and a crash all mean the same here
        return f"the {name} kernel failed with {type(error).__name__}: {error}"
    if not all(_agree(*pair) for pair in zip(found, expected, strict=True)):
        return f"the {name} kernel gives other results than the CPU's"
    return None


def _agree(found: Tensor, expected: Tensor) -> bool:
    if found.shape != expected.shape or not expected.is_floating_point():
        return torch.equal(found, expected)
    return bool((found - expected).norm() <= TOLERANCE * expected.norm())


@cache
def describe_gpu(device: torch.device) -> str:
    """The GPU's name, compute capability and driver."""
    gpu, driver = torch.cuda.get_device_properties(device), collect_env.get_nvidia_driver_version(collect_env.run)
    return f"{gpu.name}, sm_{gpu.major}{gpu.minor}, driver {driver}"


@cache
def _passes(device: torch.device) -> Path:
    """The folder with an empty file for each trial that this GPU and code have passed."""
    key = sha256(f"{describe_gpu(device)} {torch.__version__} {triton.__version__}".encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        key.update(source.read_bytes())
    return platformdirs.user_cache_path("penchant") / "gpu-checks" / key.hexdigest()[:20]


@cache
def _fault(trial: str, device: torch.device) -> str | None:
    try:
        passed = _passes(device) / trial
    except ImportError as error:
        return f"Triton cannot be imported ({error})"
    if os.access(passed, os.F_OK):
        return None
    log.info(f"Checking the {trial} kernel against the CPU's, once for this GPU.")
    if (fault := disagreement(trial, device)) is None:
        with suppress(OSError):  # with no cache folder, each process checks for itself
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()
    return fault


def require_agreement(device: torch.device, *names: str) -> None:
    """Check the twins of the named primitives, or of all, unless they have passed before. Raises `GPUFault`."""
    for name in names or PRIMITIVES:
        if fault := _fault(TRIALS[name].__name__, device):
            raise GPUFault(fault)
