"""One fit on several ranks. The first sets the starting point from all rows, and each then trains on its shard."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import torch
from lightning import Callback
from torch import Tensor

from penchant.datamodules.base import DataModule
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.shards import shards
from penchant.errors import InputError
from penchant.evaluation.evaluator import Evaluator
from penchant.kernels import moved, ranks
from penchant.models import Model
from penchant.models.base.lifecycle import restored, take_weights
from penchant.training import launcher
from penchant.training.checkpoints import Checkpoint
from penchant.training.config import RunConfig
from penchant.training.environment import world_size
from penchant.training.fitting import Outputs, fit_model, new_model, planned_epochs
from penchant.training.global_state import seeded

MAX_RANKS = 256


def ranks_for(config: RunConfig) -> AbstractContextManager[None]:
    """The processes that the settings ask for. What cannot be distributed is refused before any starts."""
    devices, nodes = (config.run.trainer.get(name, 1) for name in ("devices", "num_nodes"))
    if devices in (-1, "auto"):
        devices = torch.cuda.device_count() if config.device.type == "cuda" else 1
    if not all(isinstance(count, int) and 1 <= count <= MAX_RANKS for count in (devices, nodes)):
        raise InputError(f"trainer.devices and trainer.num_nodes are counts, from 1 to {MAX_RANKS}.")
    if devices * nodes > 1 or world_size() > 1:
        alone = "Leave trainer.devices and trainer.num_nodes at 1"
        if config.model.distributes is None:
            raise InputError(f"{config.name} cannot be distributed. {alone}, or choose ials, als, bpr, softmax or mf.")
        if config.model.distributes == "solving" and not config.model.fused:
            raise InputError(f"{config.name} can be distributed only with model.optimizer=fused.")
        if config.data.split == "users" or "max_time" in config.run.trainer:
            raise InputError(f"data.split=users and trainer.max_time need a single rank. {alone}.")
    return launcher.assembled(devices, nodes, config.device)


@dataclass
class Job:
    config: RunConfig
    data: Interactions
    weights: dict[str, Tensor]
    epochs: int | None
    evaluator: Evaluator | None
    outputs: Outputs


def _moved(evaluator: Evaluator, device: torch.device | str) -> Evaluator:
    vars(evaluator).update({name: moved(value, device) for name, value in vars(evaluator).items()})
    return evaluator


def _fit_shard(job: Job) -> tuple[Model, int]:
    datamodule = job.config.datamodule.with_parts(
        job.data, None, job.evaluator and _moved(job.evaluator, job.config.device)
    )
    model, epochs = fit_model(
        job.config, datamodule, job.epochs, job.outputs, partial(take_weights, weights=job.weights)
    )
    if model.distributes == "merging":
        _pool_users(model)
    return model, epochs


def _pool_users(model: Model) -> None:
    """Each user's rows come from their rank."""
    assert model.data.shard is not None
    first, last = model.data.shard.users[ranks.rank() : ranks.rank() + 2]
    for name, table in model.named_parameters():
        if len(rows := ((owners := model.owners(name)) >= 0).nonzero().squeeze(1)):
            ours = (first <= owners[rows]) & (owners[rows] < last)
            table.data[rows] = ranks.add_up(table.data[rows] * ours.view(-1, *[1] * (table.dim() - 1)))


def _jobs(config: RunConfig, datamodule: DataModule, epochs: int | None, outputs: Outputs) -> Iterator[Job]:
    assert datamodule.train is not None
    data, evaluator = datamodule.train, datamodule.validator
    host = replace(config, run=config.run.model_copy(update={"trainer": {"accelerator": "cpu"}}))
    with seeded(config.run.seed, config.run.deterministic, host.device):
        whole = new_model(host, data)
    config = replace(config, model=whole.unattached(), datamodule=copy(config.datamodule))
    config.datamodule.settings = config.data.without_sources()  # which may be a whole table
    epochs, evaluator = (
        planned_epochs(whole, epochs, bool(evaluator)),
        evaluator and _moved(evaluator.portable(), "cpu"),
    )
    checkpoints: list[Callback] = [each for each in outputs.callbacks if isinstance(each, Checkpoint)]
    silent = replace(outputs, logger=None, callbacks=checkpoints, source=None)
    for rank, shard in enumerate(shards(data, ranks.count(), whole.distributes == "solving")):
        if not len(shard.positives.indices if whole.feedback == "implicit" else shard):
            raise InputError(f"There are too few users to share between {ranks.count()} ranks. Use fewer.")
        yield Job(config, shard, whole.state_dict(), epochs, evaluator, silent if rank else outputs)


def fit_on_all_ranks(
    config: RunConfig, datamodule: DataModule, epochs: int | None, outputs: Outputs
) -> tuple[Model, int]:
    """As `fit_model`, which it is when there is one rank."""
    if ranks.count() == 1:
        return fit_model(config, datamodule, epochs, outputs)
    assert datamodule.train is not None
    with launcher.working(_fit_shard, _jobs(config, datamodule, epochs, outputs)) as job:
        model, epochs = _fit_shard(job)
    return restored(type(model), datamodule.train, dict(model.settings), model.state_dict()).place(
        config.device
    ), epochs
