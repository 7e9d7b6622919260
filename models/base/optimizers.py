"""The optimisers that `model.optimizer` names: the model's own fused kernel, or one of torch's."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from lightning import Trainer
from torch import nn
from torch.optim import Optimizer

from penchant.errors import InputError, suggest

# Left out are those that need a closure, sparse gradients or only matrices.
TORCH_OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    name.lower(): kind
    for name, kind in vars(torch.optim).items()
    if isinstance(kind, type)
    and issubclass(kind, Optimizer)
    and name not in ("Optimizer", "LBFGS", "SparseAdam", "Muon")
}


class FusedOptimizer(Optimizer):
    """Holds the learning rate of a kernel that finds the gradient and takes the step in one pass.

    The kernel runs in the closure, which is the model's `training_step`. A scheduler changes its rate as usual.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    def step(self, closure: Any = None) -> Any:
        return closure()

    def zero_grad(self, set_to_none: bool = True) -> None:
        """A kernel leaves no gradients."""


def optimizer_name(name: str, *others: str) -> str:
    if name.lower() not in (known := ["fused", *others, *TORCH_OPTIMIZERS]):
        raise ValueError(f"no such optimiser. {suggest(name, known).removesuffix('.')}")
    return name.lower()


def make_optimizer(name: str, parameters: Iterable[nn.Parameter], learning_rate: float) -> Optimizer:
    if name == "fused":
        return FusedOptimizer(parameters, learning_rate)
    in_one_pass = {"fused": True} if name in ("adam", "adamw") else {}
    return TORCH_OPTIMIZERS[name](parameters, lr=learning_rate, **in_one_pass)


def refuse_what_a_kernel_ignores(trainer: Trainer, has_learning_rate: bool) -> None:
    """Raise for Trainer options that a fused kernel would ignore. Most act on gradients, which it never stores."""
    unusable = {
        "gradient_clip_val": trainer.gradient_clip_val,
        "accumulate_grad_batches": trainer.accumulate_grad_batches > 1,
        f"precision={trainer.precision}": trainer.precision != "32-true",
        "A DDP strategy": trainer.world_size > 1,
        "A torch optimiser": not all(isinstance(each, FusedOptimizer) for each in trainer.optimizers),
        "A learning-rate scheduler": trainer.lr_scheduler_configs and not has_learning_rate,
    }
    for option in filter(unusable.get, unusable):
        remedy = "Set the model's optimizer to adam, which trains by autograd"
        if "DDP" in option:
            remedy += ", or share the kernel's work with `penchant train trainer.devices=N`"
        raise InputError(f"{option} cannot apply to this model's fused kernel. {remedy}.")
