"""Which device a job runs on, and whether it fits there."""

from typing import Any

import torch

from penchant.errors import InputError
from penchant.models import Model

WEIGHT_COPIES = 5  # the weights, the best so far, and the kernels' pending steps or solver vectors
BYTES_PER_INTERACTION = 48  # the matrix, its transpose, and the weights and targets of both
WORKING_BYTES = 2**30  # a slice of an epoch, and validation


has_gpu = torch.cuda.is_available


def choose_device(name: Any = None) -> torch.device:
    """The current CUDA device if there is one, unless told "cpu"."""
    name = str(name or "auto")
    if name == "cpu" or (name == "auto" and not has_gpu()):
        return torch.device("cpu")
    if name not in ("auto", "gpu", "cuda"):
        raise InputError(
            f"The device {name} is not supported. Choose auto, cpu or cuda, and a card by CUDA_VISIBLE_DEVICES."
        )
    if not has_gpu():
        raise InputError(f"The device {name} was asked for, but torch finds no CUDA device. Choose cpu or auto.")
    return torch.device("cuda", torch.cuda.current_device())


def free_bytes(device: torch.device) -> float:
    if device.type == "cpu":
        return float("inf")
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def refuse_if_too_large(model: Model, device: torch.device) -> None:
    needed = WEIGHT_COPIES * sum(weights.nbytes for weights in model.parameters()) + WORKING_BYTES
    needed += (BYTES_PER_INTERACTION + model.feature_bytes) * len(model.data)
    if needed > (free := free_bytes(device)):
        raise InputError(
            f"This job needs about {needed / 2**30:.1f} GiB on {device}, which has {free / 2**30:.1f} GiB free. "
            "Use fewer factors, a larger card, or the CPU with trainer.accelerator=cpu."
        )
