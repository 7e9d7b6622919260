"""One fit on several ranks. The first sets the starting point from all rows, and each then trains on its share."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from penchant import team
from penchant.checkpoints import Checkpoint
from penchant.datamodules.interactions import Interactions
from penchant.datamodules.shares import shares
from penchant.errors import InputError
from penchant.evaluation.exam import Exam
from penchant.examining import ExamThrough
from penchant.fitting import Outputs, fit_model, new_model
from penchant.kernels import Sparse, moved, ranks
from penchant.models import Model
from penchant.models.lifecycle import restored, take_weights
from penchant.models.ranker import Ranker
from penchant.recipe import Recipe
from penchant.scoped import seeded
from penchant.terminal import launched

MAX_RANKS = 256


def ranks_for(recipe: Recipe) -> AbstractContextManager[None]:
    """The processes that the settings ask for. What cannot be distributed is refused before any starts."""
    devices, nodes = (recipe.run.trainer.get(name, 1) for name in ("devices", "num_nodes"))
    if devices in (-1, "auto"):
        devices = torch.cuda.device_count() if recipe.device.type == "cuda" else 1
    if not all(isinstance(count, int) and 1 <= count <= MAX_RANKS for count in (devices, nodes)):
        raise InputError(f"trainer.devices and trainer.num_nodes are counts, from 1 to {MAX_RANKS}.")
    if devices * nodes > 1 or launched() > 1:
        alone = "Leave trainer.devices and trainer.num_nodes at 1"
        if recipe.model.distributes is None:
            raise InputError(f"{recipe.name} cannot be distributed. {alone}, or choose ials, als, bpr, softmax or mf.")
        if recipe.model.distributes == "solving" and recipe.settings.optimizer != "fused":
            raise InputError(f"{recipe.name} can be distributed only with model.optimizer=fused.")
        if recipe.data.split == "users" or "max_time" in recipe.run.trainer:
            raise InputError(f"data.split=users and trainer.max_time need a single rank. {alone}.")
    return team.assembled(devices, nodes, recipe.device)


class SharedScorer:
    """Each rank scores its own users, so none is scored twice, and all get every answer."""

    def __init__(self, ranker: Ranker) -> None:
        assert ranker.model.data.share is not None
        self.ranker, self.bounds = ranker, ranker.model.data.share.users

    def _shared(self, users: Tensor, work: Callable[[Tensor], tuple[Tensor, ...]]) -> list[Tensor]:
        owners = torch.bucketize(users.long(), users.new_tensor(self.bounds[1:-1]).long(), right=True)
        ours = (owners == ranks.rank()).nonzero().squeeze(1)
        parts = ranks.pooled(moved(work(ours), "cpu") if len(ours) else None)
        back = owners.argsort(stable=True).argsort()
        return [torch.cat(column).to(users.device)[back] for column in zip(*filter(None, parts), strict=True)]

    def predict(self, users: Tensor, items: Tensor, times: Tensor | None = None) -> Tensor:
        return self._shared(
            users, lambda n: (self.ranker.predict(users[n], items[n], None if times is None else times[n]),)
        )[0]

    def top_k(self, users: Tensor, k: int, seen: Sparse) -> list[Tensor]:
        return self._shared(users, lambda n: self.ranker.top_k(users[n], k, seen))


@dataclass
class Job:
    recipe: Recipe
    data: Interactions
    weights: dict[str, Tensor]
    epochs: int | None
    exam: Exam | None
    outputs: Outputs


def _moved(exam: Exam, device: torch.device | str) -> Exam:
    vars(exam).update({name: moved(value, device) for name, value in vars(exam).items()})
    return exam


def _fit_share(job: Job) -> tuple[Model, int]:
    exam = None if job.exam is None else ExamThrough(_moved(job.exam, job.recipe.device), SharedScorer)
    start = partial(take_weights, weights=job.weights)
    model, epochs = fit_model(job.recipe, job.data, job.epochs, exam, job.outputs, start)
    if model.distributes == "merging":
        _pool_users(model)
    return model, epochs


def _pool_users(model: Model) -> None:
    """Each user's rows come from their rank."""
    assert model.data.share is not None
    first, last = model.data.share.users[ranks.rank() : ranks.rank() + 2]
    for name, table in model.named_parameters():
        if len(rows := ((owners := model.owners(name)) >= 0).nonzero().squeeze(1)):
            ours = (first <= owners[rows]) & (owners[rows] < last)
            table.data[rows] = ranks.add_up(table.data[rows] * ours.view(-1, *[1] * (table.dim() - 1)))


def _jobs(recipe: Recipe, data: Interactions, epochs: int | None, exam: Exam | None, outputs: Outputs) -> Iterator[Job]:
    host = replace(recipe, run=recipe.run.model_copy(update={"trainer": {"accelerator": "cpu"}}))
    with seeded(recipe.run.seed, recipe.run.deterministic, host.device):
        whole = new_model(host, data)
    recipe = replace(recipe, settings=whole.settings, data=recipe.data.without_sources())
    epochs, exam = whole.planned_epochs(epochs, exam is not None), exam and _moved(exam.portable(), "cpu")
    checkpoints = [each for each in outputs.callbacks if isinstance(each, Checkpoint)]
    silent = Outputs(callbacks=list(checkpoints), resume_from=outputs.resume_from)
    for rank, share in enumerate(shares(data, ranks.count(), recipe.model.distributes == "solving")):
        if not len(share.likes.indices if whole.feedback == "implicit" else share):
            raise InputError(f"There are too few users to share between {ranks.count()} ranks. Use fewer.")
        yield Job(recipe, share, whole.state_dict(), epochs, exam, silent if rank else outputs)


def fit_on_all_ranks(
    recipe: Recipe, data: Interactions, epochs: int | None, exam: Exam | None, outputs: Outputs
) -> tuple[Model, int]:
    """As `fit_model`, which it is when there is one rank."""
    if ranks.count() == 1:
        return fit_model(recipe, data, epochs, exam, outputs)
    with team.working(_fit_share, _jobs(recipe, data, epochs, exam, outputs)) as job:
        model, epochs = _fit_share(job)
    return restored(recipe.model, data, model.settings, model.state_dict()).place(recipe.device), epochs
