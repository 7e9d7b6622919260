"""`python train.py` and `penchant train`: Hydra composes the config, and runs one trial or a sweep."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from penchant.cli.startup import exit_as_usual, slow_imports
from penchant.cli.terminal import command, notes, serve_if_not_first
from penchant.errors import InputError, suggest

GROUPS = "model", "data", "trainer", "eval", "logger", "callbacks", "experiment", "sweep"
PATHS = "out", "data.path", "data.val_path", "data.test_path", "data.items", "data.unlabeled"
COLUMN = re.compile(r"data\.(columns\.\w+|(item|user)_columns\.(id|title))")

log = logging.getLogger(__name__)


def main(arguments: list[str] | None = None) -> None:
    with command():
        run_trials(sys.argv[1:] if arguments is None else arguments)


def run_trials(arguments: list[str]) -> None:
    serve_if_not_first()
    _refuse_common_mistakes(arguments)
    sweeping = not {"-m", "--multirun"}.isdisjoint(arguments)
    typed = dict(argument.partition("=")[::2] for argument in arguments)
    usual = f"runs/sweep/{datetime.now():%Y-%m-%d_%H-%M-%S}"
    folder = Path(typed.get("hydra.sweep.dir", typed.get("out", usual)).strip("'\"")).expanduser()
    flags = [argument for argument in arguments if argument in ("-m", "--multirun")]
    rest = [as_override(argument, sweeping) for argument in arguments if argument not in flags]
    last = max((n + 1 for n, argument in enumerate(rest) if "=" in argument and argument[0] != "-"), default=0)
    sys.argv[1:] = [*flags, *rest[:last], *[f"hydra.sweep.dir={_quoted(str(folder))}"] * sweeping, *rest[last:]]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # hands errors to us instead of printing them
    with hydra_errors_explained():
        _trial()
    if sweeping and not {"--help", "-h", "--cfg", "--info"} & set(arguments):
        _summarize(folder)


@contextmanager
def hydra_errors_explained() -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        raise InputError(f"There is no {group} named {name}. {suggest(name, error.options or [])}") from None
    except (HydraException, OmegaConfBaseException) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The settings cannot be read: {reason}. Write each as key=value, as in model=bpr.") from None


def _refuse_common_mistakes(arguments: list[str]) -> None:
    """Explain `--model bpr` and a bare file name. Hydra would print its own usage, or a list of presets."""
    for before, argument in pairwise(["", *arguments]):
        key, equals, value = argument.partition("=")
        if re.fullmatch(rf"--({'|'.join([*GROUPS, 'out', 'epochs'])})(\..*)?", key):
            raise InputError(f"train takes key=value, and not {key}: penchant train model=ials data.path=plays.csv")
        path = value if key == "data" else "" if equals or before.startswith("-") else key
        if Path(path).suffix and os.path.exists(path):  # noqa: PTH110, as Path raises on a long name
            raise InputError(f"To train on that file, write data.path={path}")


def _summarize(folder: Path) -> None:
    from penchant.cli.compare import show
    from penchant.cli.leaderboards import leaderboards

    if any(folder.glob("*/metrics.json")) and (found := leaderboards([folder])):
        show(found)


def _quoted(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def as_override(argument: str, sweeping: bool) -> str:
    """An argument as a user types it, in Hydra's grammar.

    Paths and column names are quoted. Keys get `++`, so that the settings' own checks judge them.
    """
    key, equals, value = argument.partition("=")
    if not equals or key in GROUPS or not re.fullmatch(r"[\w.]+", key) or key.startswith("hydra"):
        return argument
    is_name = COLUMN.fullmatch(key) and not re.fullmatch(r"\d+|false", value)
    if (key in PATHS or is_name) and value != "null" and not re.fullmatch(r"'.*'|\".*\"", value):
        parts = value.split(",") if sweeping and key != "out" and not Path(value).exists() else [value]
        value = ",".join(map(_quoted, parts))
    return f"++{key}={value}"


@hydra.main(config_path="pkg://penchant.conf", config_name="train", version_base="1.3")
def _trial(composed: DictConfig) -> float | None:
    """Returns the validation metric, by which a sweeper ranks trials."""
    state, config = HydraConfig.get(), cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True))
    for group in config.keys() & {"logger", "callbacks"}:  # these are resolved for each fit, with its stage
        config[group] = composed[group] and OmegaConf.to_container(composed[group])
    name, overrides = config["name"], list(map(as_typed, state.overrides.task))
    sweeping = state.mode == RunMode.MULTIRUN
    out = Path(state.sweep.dir if sweeping else config["out"])
    if not str(config["model"].get("_target_")).startswith("penchant."):
        exit_as_usual()
    with notes():  # a launcher may have started this process
        try:
            with slow_imports():
                from penchant.datamodules.reading.sources import files_of

                if isinstance(path := config["data"].get("path"), str):
                    files_of(path)  # a wrong path is refused before the long import
                from penchant.cli.trial import run
            if "sweep" in config:
                from penchant.training.search import Search, folder_name

                config["out"] = str(out / folder_name(name, overrides) if sweeping else out)
                own = [each.path for each in state.runtime.config_sources if each.provider == "command-line"]
                return Search(config, [*(f"--config-dir={path}" for path in own), *overrides], out).run()
            if sweeping:
                log.info(f"\nTrial {state.job.num}: {' '.join(overrides)}")
                config["out"] = os.path.relpath(state.runtime.output_dir)
                config["refit"] &= any(override.startswith("refit=") for override in overrides)
            return run(config, out)
        except InputError as error:
            if sweeping:
                raise  # Hydra runs the other trials first
            sys.exit(f"Error: {error}")


def as_typed(override: str) -> str:
    """The reverse of `as_override`."""
    key, _, value = override.removeprefix("++").partition("=")
    if (key in PATHS or COLUMN.fullmatch(key)) and re.fullmatch("'.*'", value):
        value = value[1:-1].replace("\\'", "'").replace(r"\${", "${")
    return f"{key}={value}"
