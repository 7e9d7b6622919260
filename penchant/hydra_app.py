"""`python train.py` and `penchant train`: Hydra composes the config, and runs one trial or a sweep."""

import logging
import os
import re
import sys
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from penchant.errors import InputError, suggest
from penchant.terminal import command, slow_imports

GROUPS = "model", "data", "trainer", "experiment"
PATHS = "out", "data.path", "data.val_path", "data.test_path", "data.items", "data.unlabeled"
COLUMN = re.compile(r"data\.(columns\.\w+|item_columns\.(id|title))")

log = logging.getLogger(__name__)


def main(arguments: list[str] | None = None) -> None:
    with command():
        run_trials(sys.argv[1:] if arguments is None else arguments)


def run_trials(arguments: list[str]) -> None:
    sweeping = not {"-m", "--multirun"}.isdisjoint(arguments)
    sys.argv[1:] = [override for argument in arguments for override in as_overrides(argument, sweeping)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # hands errors to us instead of printing them
    try:
        _trial()
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        raise InputError(f"There is no {group} named {name}. {suggest(name, error.options or [])}") from None
    except (HydraException, OmegaConfBaseException) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The settings cannot be read: {reason}. Write each as key=value, as in model=bpr.") from None


def as_overrides(argument: str, sweeping: bool) -> list[str]:
    """An argument as a user types it, in Hydra's grammar.

    Paths and column names are quoted. Keys get `++`, so that the settings' own checks judge them.
    """
    key, equals, value = argument.partition("=")
    if not equals or key in GROUPS or not re.fullmatch(r"[\w.]+", key) or key.startswith("hydra"):
        return [argument]
    is_name = COLUMN.fullmatch(key) and not re.fullmatch(r"\d+|false", value)
    if (key in PATHS or is_name) and value != "null" and not re.fullmatch(r"'.*'|\".*\"", value):
        parts = value.split(",") if sweeping and key != "out" and not Path(value).exists() else [value]
        value = ",".join(QuotedString(part.replace("${", r"\${"), Quote.single).with_quotes() for part in parts)
    return [f"++{key}={value}", *([f"hydra.sweep.dir={value}"] if sweeping and key == "out" else [])]


@hydra.main(config_path="pkg://penchant.conf", config_name="train", version_base="1.3")
def _trial(composed: DictConfig) -> float | None:
    """Returns the validation metric, by which a sweeper ranks trials."""
    with slow_imports():
        from penchant.run import run

    state = HydraConfig.get()
    config: Any = OmegaConf.to_container(composed, resolve=True)
    if state.mode == RunMode.MULTIRUN:
        log.info(f"\nTrial {state.job.num}: {' '.join(override.lstrip('+') for override in state.overrides.task)}")
        config["out"] = os.path.relpath(state.runtime.output_dir)
        if not any(re.match(r"\+*refit=", override) for override in state.overrides.task):
            config["refit"] = False
    try:
        metrics = run(state.runtime.choices["model"], config)
    except InputError as error:
        if state.mode == RunMode.MULTIRUN:
            raise  # Hydra runs the other trials first
        sys.exit(f"Error: {error}")
    return next(iter(metrics.get("val", {}).values()), None)
