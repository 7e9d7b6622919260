"""One fit on several ranks.

A model that trains by autograd runs under Lightning's DDP: every rank has all the rows, and takes its part of each
minibatch. For a fused kernel, which has no gradients, each rank trains on a shard of the users.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from lightning import Callback
from lightning.pytorch import callbacks
from lightning.pytorch.loggers.logger import DummyLogger
from torch import Tensor

from penchant.datamodules.base import DataModule
from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.shards import as_shard, shards
from penchant.datamodules.data.shared_dataset import dealt_users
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
from penchant.training.progress import EpochBar
from penchant.training.shared_reading import own_rows
from penchant.training.strategies import check_strategy, trains_by_autograd

MAX_RANKS = 256


def ranks_for(config: RunConfig) -> AbstractContextManager[None]:
    """A context with the processes that the settings ask for. A model that needs one rank is refused first."""
    devices, nodes = (config.run.trainer.get(name, 1) for name in ("devices", "num_nodes"))
    if devices in (-1, "auto"):
        devices = torch.cuda.device_count() if config.device.type == "cuda" else 1
    if not all(isinstance(count, int) and 1 <= count <= MAX_RANKS for count in (devices, nodes)):
        raise InputError(f"trainer.devices and trainer.num_nodes are counts, from 1 to {MAX_RANKS}.")
    if devices * nodes > 1 or world_size() > 1:
        _refuse_what_needs_one_rank(config)
    return launcher.start_ranks(devices, nodes, config.device)


def _refuse_what_needs_one_rank(config: RunConfig) -> None:
    alone = "Leave trainer.devices and trainer.num_nodes at 1"
    if config.model.settings.optimizer == "descent":
        raise InputError(f"model.optimizer=descent takes all the rows in one step, and so needs one rank. {alone}.")
    if not trains_by_autograd(config.model):
        if config.model.distributes is None:
            raise InputError(f"{config.name} cannot be distributed. {alone}, or choose ials, als, bpr, softmax or mf.")
        if config.data.split == "users" or "max_time" in config.run.trainer:
            raise InputError(f"With a fused kernel, data.split=users and trainer.max_time need one rank. {alone}.")
    check_strategy(config.model, config.run.trainer.get("strategy", "auto"))


@dataclass
class Job:
    """What one rank needs for a fit."""

    config: RunConfig
    data: Interactions | int  # the rows or, if the rank has read its own, the last part (such as `TRAIN`) to use
    val: HeldOut | None
    evaluator: Evaluator | None
    epochs: int | None
    outputs: Outputs
    weights: dict[str, Tensor] | None = None  # to start from, in place of the model's own


def fit_on_all_ranks(
    config: RunConfig, datamodule: DataModule, epochs: int | None, outputs: Outputs
) -> tuple[Model, int]:
    """`fit_model` on every rank of the job. It has the same arguments and result."""
    if ranks.count() == 1:
        return fit_model(config, datamodule, epochs, outputs)
    assert datamodule.train is not None
    config = replace(config, datamodule=copy(config.datamodule))
    config.datamodule.settings = config.data.without_sources()  # a source may be a whole DataFrame
    evaluator = datamodule.validator and _moved(datamodule.validator.portable(), "cpu")
    whole = Job(config, datamodule.train, datamodule.val, evaluator, epochs, outputs)
    jobs = _ddp_jobs(whole) if trains_by_autograd(config.model) else _shard_jobs(whole, datamodule.train)
    with launcher.dispatch(_fit, jobs) as job:
        model, epochs = _fit(job)
    if model.data.shard:
        model = restored(type(model), datamodule.train, dict(model.settings), model.state_dict()).place(config.device)
    launcher.free_memory()
    return model, epochs


def _ddp_jobs(whole: Job) -> list[Job]:
    """Lightning expects the same callbacks on every rank, and lets only the first write."""
    shared = [each for each in whole.outputs.callbacks if not isinstance(each, EpochBar)]
    silent = replace(whole.outputs, logger=whole.outputs.logger and DummyLogger(), callbacks=shared, source=None)
    return [whole, *[replace(whole, outputs=silent)] * (ranks.count() - 1)]


def _shard_jobs(whole: Job, data: Interactions) -> Iterator[Job]:
    """If the first rank has all the rows, it sets the starting weights. Otherwise the ranks set them together."""
    config = whole.config
    host = replace(config, run=config.run.model_copy(update={"trainer": {"accelerator": "cpu"}}))
    with seeded(config.run.seed, config.run.deterministic, host.device):
        model = config.model.unattached().attach(data) if data.totals else new_model(host, data)
    epochs = planned_epochs(model, whole.epochs, whole.evaluator is not None)
    first = replace(whole, config=replace(config, model=model.unattached()), val=None, epochs=epochs)
    synchronized = Checkpoint, callbacks.Checkpoint, callbacks.EarlyStopping  # the ranks must save and stop together
    shared: list[Callback] = [each for each in whole.outputs.callbacks if isinstance(each, synchronized)]
    other = replace(first, outputs=replace(whole.outputs, logger=None, callbacks=shared, source=None))
    if data.totals:
        yield from [first, *[replace(other, data=data.totals.part)] * (ranks.count() - 1)]
        return
    for rank, shard in enumerate(shards(data, ranks.count(), model.distributes == "solving")):
        if not len(shard.positives.indices if model.feedback == "implicit" else shard):
            raise InputError(f"There are too few users to divide between {ranks.count()} ranks. Use fewer.")
        yield replace(other if rank else first, data=shard, weights=model.state_dict())


def _fit(job: Job) -> tuple[Model, int]:
    evaluator = job.evaluator and _moved(job.evaluator, job.config.device)
    data = own_rows(job.data) if isinstance(job.data, int) else job.data
    start: Callable[[Model], None] | None = None if job.weights is None else partial(take_weights, weights=job.weights)
    if data.totals:
        solves = job.config.model.distributes == "solving"
        data, start = as_shard(moved(data, "cpu"), solves), _start_as_one_process if solves else None
    datamodule = job.config.datamodule.with_parts(data, job.val, evaluator)
    model, epochs = fit_model(job.config, datamodule, job.epochs, job.outputs, start)
    if model.data.shard and model.distributes == "merging":
        _pool_users(model)
    return model, epochs


def _start_as_one_process(model: Model) -> None:
    """Give each user the starting weights that one process would, so that exact solves end with the same model."""
    model.initialize()
    for name in model.user_tables:
        table = model.get_parameter(name).data
        table.copy_(table[torch.from_numpy(np.concatenate(dealt_users(len(table))))])


def _moved(evaluator: Evaluator, device: torch.device | str) -> Evaluator:
    vars(evaluator).update({name: moved(value, device) for name, value in vars(evaluator).items()})
    return evaluator


def _pool_users(model: Model) -> None:
    """Give every rank all the users' weights, each from the rank that trained them."""
    assert model.data.shard is not None
    first, last = model.data.shard.users[ranks.rank() : ranks.rank() + 2]
    for name, table in model.named_parameters():
        if name in model.user_tables:
            ranks.exchange(model.data.shard.users, table)
        elif len(rows := ((owners := model.owners(name)) >= 0).nonzero().squeeze(1)):
            ours = (first <= owners[rows]) & (owners[rows] < last)
            table.data[rows] = ranks.add_up(table.data[rows] * ours.view(-1, *[1] * (table.dim() - 1)))
