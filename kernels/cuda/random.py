"""Starting weights."""

import torch

from penchant.kernels.cpu import random


def fill_uniform(tensor: torch.Tensor, reach: float) -> None:
    """Drawn on the host, so that a seed starts from the same weights on any device."""
    drawn = torch.empty_like(tensor, device="cpu")
    random.fill_uniform(drawn, reach)
    tensor.detach().copy_(drawn)
