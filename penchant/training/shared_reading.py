"""A run whose ranks each read and keep a shard of a folder of Parquet parts.

The first rank goes through the run with the rows of its own users. It tells the others when to split theirs, when to
train on them, and when to send them for the model file.
"""

import logging
from dataclasses import replace
from pathlib import Path

from penchant.datamodules.data.dataset import Dataset, Needs
from penchant.datamodules.data.holdout import Split
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.data.shards import gathered
from penchant.datamodules.data.shared_dataset import CannotShare, Cut, SharedDataset
from penchant.datamodules.data.splits import TEST, TRAIN, VAL
from penchant.datamodules.reading.sources import files_of
from penchant.kernels import ranks
from penchant.models import Model
from penchant.models.base.lifecycle import with_history
from penchant.training import launcher
from penchant.training.config import RunConfig

NEED_ALL_ROWS = "items", "users", "unlabeled", "val_path", "k_core"  # of the `data.*` settings

log = logging.getLogger(__name__)

_held: dict[str, SharedDataset] = {}  # what this rank has read, between the first rank's requests


def own_rows(part: int) -> Interactions:
    """This rank's rows, up to and including a part."""
    return _held["dataset"].up_to(part)


def read_dataset(config: RunConfig) -> Dataset:
    """The first rank's shard of the data if the ranks can read it together, or else all of it."""
    path = config.data.path
    files = files_of(path) if ranks.count() > 1 and isinstance(path, str | Path) else []
    if len(files) < 2 or not all(file.suffix in (".parquet", ".pq") for file in files):
        return config.dataset()
    outcome: SharedDataset | str | None = _why_not_sharded(config, len(files))
    if outcome is None:
        config.evaluation.monitor_for(config.model.feedback)  # a wrong one is refused before reading
        files, others = [file.absolute() for file in files], config.data.model_copy(update={"test_path": None})
        jobs = [(others if rank else config.data, config.needs(), files) for rank in range(ranks.count())]
        with launcher.dispatch(_read, jobs) as job:
            outcome = _read(job)
    if isinstance(outcome, str):
        log.warning(f"The first rank reads and holds all the rows, since {outcome.rstrip('.')}.")
        return config.dataset()
    log.info("Each rank keeps its own users' rows. The split's sizes and the metrics are of the first rank's users.")
    return outcome


def _why_not_sharded(config: RunConfig, file_count: int) -> str | None:
    if not config.model.fused or getattr(config.model.settings, "terms", []) != []:
        return f"{config.name} needs them with these settings"
    if config.data.format != "table":
        return f"data.format is {config.data.format}"
    if config.data.split == "items":
        return "data.split is items"
    if file_count < ranks.count():
        return "there are fewer files than ranks"
    return next((f"data.{name} is set" for name in NEED_ALL_ROWS if getattr(config.data, name) is not None), None)


def _read(job: tuple[DataSettings, Needs, list[Path]]) -> SharedDataset | str:
    _held.clear()
    try:
        _held["dataset"] = SharedDataset(*job)
    except CannotShare as reason:
        return str(reason)
    return _held["dataset"]


def split_dataset(config: RunConfig, dataset: Dataset) -> Split | None:
    """The first rank's split. If the data is sharded, the others then split their rows in the same way."""
    split = config.datamodule.split(dataset, config.run.seed)
    if split is None or not isinstance(dataset, SharedDataset):
        return split
    before = {VAL: split.train, TEST: split.test.known} if split.test else {VAL: split.train}
    ends = [float(data.times.max()) for data in before.values() if data.times is not None]
    cut = Cut(split.method, config.run.seed if config.data.seed is None else config.data.seed, list(before), ends)
    with launcher.dispatch(_cut, [cut] * ranks.count()):
        _cut(cut)
    train = replace(split.train, totals=dataset.totals[TRAIN])
    test = split.test and replace(split.test, known=replace(split.test.known, totals=dataset.totals[VAL]))
    return Split(split.method, train, replace(split.val, known=train), test)


def _cut(cut: Cut) -> None:
    _held["dataset"].cut(cut)


def with_all_rows(model: Model, trained_on_everything: bool) -> Model:
    """The model with every rank's rows, which its file needs. Rows that it was not trained on are folded in."""
    if (totals := model.data.totals) is None:
        return model
    trained = TEST if trained_on_everything else TRAIN
    model = model.place(model.device, _all_rows(trained))
    return model if totals.part == trained else with_history(model, _all_rows(totals.part))


def _all_rows(part: int) -> Interactions:
    with launcher.dispatch(_gather, [part] * ranks.count()):
        return _gather(part)


def _gather(part: int) -> Interactions:
    return gathered(own_rows(part))
