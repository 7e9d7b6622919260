"""Which device a job runs on, and whether it fits there."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.limits import free_memory, require_memory
from penchant.errors import GPUFault, InputError, TooLarge
from penchant.kernels.cuda import workspace
from penchant.kernels.twins import require_agreement
from penchant.models import Model

BYTES_PER_INTERACTION = 48  # the matrix, its transpose, and the weights and targets of both
ELSEWHERE = 'a larger GPU, or the CPU (trainer.accelerator=cpu, or device="cpu")'

log = logging.getLogger(__name__)

has_gpu = torch.cuda.is_available


def current_gpu() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device())


def choose_device(name: Any = None) -> torch.device:
    """The device that a name stands for. A GPU's kernels are first checked against the CPU's.

    Args:
        name: "cpu"; "cuda" or "gpu", for which a missing or faulty GPU is an error; or "auto" or None, for a GPU
            if there is one that works, and otherwise the CPU.

    Returns:
        The CPU, or the current GPU.
    """
    name = str(name or "auto")
    if name == "cpu" or (name == "auto" and not has_gpu()):
        return torch.device("cpu")
    if name not in ("auto", "gpu", "cuda"):
        raise InputError(
            f"The device {name} is not supported. Choose auto, cpu or cuda, and pick a GPU with CUDA_VISIBLE_DEVICES."
        )
    if not has_gpu():
        raise InputError(f"The device {name} was asked for, but torch finds no CUDA device. Choose cpu or auto.")
    try:
        require_agreement(device := current_gpu())
    except GPUFault as fault:
        if name != "auto":
            raise
        _warn_once(f"Using the CPU, not the GPU: {fault.args[0]}. Please report what `penchant doctor` prints.")
        return torch.device("cpu")
    return device


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def free_bytes(device: torch.device) -> float:
    if device.type == "cpu":
        return free_memory()
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def refuse_if_too_large(model: Model, data: Interactions, device: torch.device) -> None:
    """Raise `TooLarge` if training would not fit in the device's memory.

    On a CPU the estimate is a lower bound, so that no job that fits is refused.
    """
    rows, factors = data.user_count + data.item_count, getattr(model.settings, "factors", 0) or model.width
    weights = 4 * rows * factors
    needed, elsewhere = weights * (1 if model.fused else 3) + model.training_bytes(data), "or a larger machine"
    if device.type != "cpu":
        needed += 2 * weights + BYTES_PER_INTERACTION * len(data) + workspace.BLOCK_BYTES  # best and mean weights
        if model.fused and model.kernel_has_learning_rate:
            needed += workspace.descent_bytes(rows, factors)
        elif model.fused:
            needed += workspace.solver_bytes(max(data.user_count, data.item_count), factors, len(data))
        elsewhere = ELSEWHERE
    job = f"Training on {data.user_count:,} users, {data.item_count:,} items and {len(data):,} interactions on {device}"
    require_memory(needed, job, f"Use fewer factors, data.k_core, {elsewhere}.", free_bytes(device))


@contextmanager
def explaining_gpu_memory() -> Iterator[None]:
    """Turn torch's error for a full GPU into one that says what to do."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise TooLarge(f"The GPU ran out of memory. Use fewer factors, data.k_core, {ELSEWHERE}.") from error
