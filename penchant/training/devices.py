"""Which device a job runs on, and whether it fits there."""

import logging
from functools import cache
from typing import Any

import torch

from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.limits import free_memory, require_memory
from penchant.errors import GPUFault, InputError
from penchant.kernels.twins import require_agreement
from penchant.models import Model

WEIGHT_COPIES = 5  # the weights, the best so far, and the kernels' pending steps or solver vectors
BYTES_PER_INTERACTION = 48  # the matrix, its transpose, and the weights and targets of both
WORKING_BYTES = 2**30  # a slice of an epoch, and validation

log = logging.getLogger(__name__)

has_gpu = torch.cuda.is_available


def current_gpu() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device())


def choose_device(name: Any = None) -> torch.device:
    """The device that a name stands for. A GPU's kernels are first checked against the CPU's.

    Args:
        name: "cpu"; "cuda" or "gpu", for which a missing or faulty GPU is an error; or "auto" or None, for a GPU
            if there is one that works, and otherwise the CPU.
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
    """On a CPU this is the least that the job could take, so that none that fits is refused."""
    weights = 4 * (data.user_count + data.item_count) * getattr(model.settings, "factors", 0)
    working = model.training_bytes(data)
    if device.type == "cpu":
        needed, elsewhere = weights * (1 if model.fused else 3) + working, "or a larger machine"
    else:
        needed = WEIGHT_COPIES * weights + working + BYTES_PER_INTERACTION * len(data) + WORKING_BYTES
        elsewhere = "a larger card, or the CPU with trainer.accelerator=cpu"
    job = f"Training on {data.user_count:,} users, {data.item_count:,} items and {len(data):,} interactions on {device}"
    require_memory(needed, job, f"Use fewer factors, data.k_core, {elsewhere}.", free_bytes(device))
