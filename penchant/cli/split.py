"""`penchant split`: the parts that a run trains, validates and tests on, as files for another library."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import pandas as pd
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from penchant.cli.train import as_override, hydra_errors_explained
from penchant.datamodules.data import holdout
from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.holdout import Split
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError, counted
from penchant.serving.output import deliver
from penchant.training import composed
from penchant.training.global_state import thread_limit
from penchant.training.pipeline import read

PARTS = "train", "val", "test", "val_history", "test_history"

log = logging.getLogger(__name__)


def write_parts(arguments: list[str], suffix: str) -> None:
    """Write the parts as files. `arguments` are those of `penchant train`, so a run's command gives its parts."""
    config = composed.run_config(_composed(arguments))
    folder = Path(config.run.out).expanduser()
    earlier = [path for name in PARTS if (path := folder / f"{name}{suffix}").exists()]
    if earlier and not config.run.overwrite:
        raise InputError(f"{earlier[0]} exists. Choose another out, or set overwrite=true.")
    with thread_limit(config.run.threads):
        dataset, split = read(config)
        parts = dict(_parts(dataset, split))
    if len(parts) == 1:
        reason = "data.split is none" if dataset.split_method == "none" else "there are too few rows to validate on"
        raise InputError(f"Nothing is held out: {reason}.")
    inputs = dataset.settings.path, dataset.settings.val_path, dataset.settings.test_path
    for path in {path.resolve() for path in earlier} & {Path(each).expanduser().resolve() for each in inputs if each}:
        raise InputError(f"{path} is one of the files to be split. Choose another out.")
    for name, part in parts.items():
        deliver([table := _table(part, dataset)], path := folder / f"{name}{suffix}")
        log.info(f"Wrote {counted(len(table), 'row')} to {path}.")
    for stale in (path for path in earlier if path.stem not in parts):
        stale.unlink()


def _composed(arguments: list[str]) -> dict[str, Any]:
    overrides = [as_override(argument, sweeping=False) for argument in ["name=split", "out=splits", *arguments]]
    with hydra_errors_explained(), initialize_config_module("penchant.conf", version_base="1.3"):
        config = compose("train", overrides)
        config.logger = config.callbacks = None  # they refer to a running job
        return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


def _parts(dataset: Dataset, split: Split | None) -> Iterator[tuple[str, Interactions]]:
    yield "train", split.train if split else dataset.everything()
    test = holdout.test_file(dataset, dataset.everything()) if dataset.test else split and split.test
    for name, held_out in {"val": split and split.val, "test": test}.items():
        if held_out:
            yield name, held_out.rows
            if held_out.by_fold_in:
                yield f"{name}_history", held_out.known


def _table(part: Interactions, dataset: Dataset) -> pd.DataFrame:
    """A part as a table of raw ids. Ids that only a test file has are numbered after the others."""
    users, items = dataset.test[1:] if dataset.test else (dataset.users, dataset.items)
    if part.triples is not None:
        owners, preferred, other = part.triples.numpy()
        return pd.DataFrame({"user": users[owners], "preferred": items[preferred], "other": items[other]})
    rows = part.event_rows()
    columns = {"user": users[rows.users], "item": items[rows.items], "value": rows.values, "time": rows.times}
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})
