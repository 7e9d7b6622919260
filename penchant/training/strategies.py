"""The Lightning strategy of each fit: DDP for a model that trains by autograd on several ranks, or else one device."""

import re
from typing import Any

from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from penchant.errors import InputError
from penchant.kernels import ranks
from penchant.models import Model
from penchant.training.checkpoints import CheckpointFile, CheckpointOfEachRank

# These names differ in how Lightning starts processes. A run starts its own, which then serve all of its fits.
DDP_NAMES = re.compile(r"ddp(_spawn)?(_find_unused_parameters_(true|false))?")


class StartedRanks(LightningEnvironment):
    """The ranks of `launcher`, whose process group exists already. Lightning sees each as a node with one device."""

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return ranks.rank()

    def teardown(self) -> None:
        """The ranks outlive a fit, so WORLD_SIZE stays set."""


def trains_by_autograd(model: Model) -> bool:
    return model.max_epochs > 0 and not model.fused


def check_strategy(model: Model, strategy: Any) -> None:
    """Refuse a `trainer.strategy` that cannot train this model on several ranks."""
    if strategy != "auto" and not DDP_NAMES.fullmatch(str(strategy)):
        raise InputError("On several ranks, trainer.strategy can only be ddp or ddp_spawn. Use one, or leave it out.")
    if strategy != "auto" and model.fused:
        raise InputError(
            f"trainer.strategy={strategy} averages gradients, but a fused kernel has none. "
            "Leave it out to share the kernel's work, or set model.optimizer=adam."
        )


def strategy_settings(model: Model, strategy: Any) -> dict[str, Any]:
    """The `strategy`, `num_nodes` and `plugins` of this rank's Trainer, given `trainer.strategy`."""
    if ranks.count() > 1 and trains_by_autograd(model):
        ddp = DDPStrategy(
            process_group=ranks.groups[model.device.type], find_unused_parameters=strategy.endswith("parameters_true")
        )
        return {"strategy": ddp, "num_nodes": ranks.count(), "plugins": [CheckpointFile(), StartedRanks()]}
    checkpoints = CheckpointOfEachRank() if model.data.shard else CheckpointFile()
    strategy = "auto" if DDP_NAMES.fullmatch(str(strategy)) else strategy
    return {"strategy": strategy, "num_nodes": 1, "plugins": [checkpoints, LightningEnvironment()]}
