"""Builds the model, datamodule, logger, callbacks and trainer from the config that Hydra composed.

`instantiate` runs whatever a `_target_` names, so nothing from a model file may come here.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from penchant.conf.defaults import CONF
from penchant.conf.validation import checked
from penchant.datamodules.data.settings import DataSettings
from penchant.errors import InputError
from penchant.models import Model
from penchant.training.config import RunConfig, RunSettings
from penchant.training.fitting import Outputs

PARTS = "model", "data", "eval", "logger", "callbacks"
MADE_FOR_EACH_FIT = "logger", "callbacks"  # so their interpolations, such as ${stage}, are not resolved yet


def run_config(config: dict[str, Any]) -> RunConfig:
    """Instantiate the model and the datamodule of a resolved Hydra config, and check the other settings."""
    search = config["model"].get("search", {})
    settings = {key: value for key, value in config["model"].items() if key != "search"}
    model = _instantiate(settings)
    if not isinstance(model, Model):
        raise InputError(f"model._target_={settings.get('_target_')} is no subclass of penchant.Model.")
    data = {"_target_": f"{model.datamodule.__module__}.{model.datamodule.__qualname__}", **config["data"]}
    datamodule = _instantiate(data | {"eval": config["eval"]})

    run = {key: value for key, value in config.items() if key not in PARTS}
    for group, fields in {"model": model.Settings.model_fields, "data": DataSettings.model_fields}.items():
        for stray in run.keys() & fields.keys() - RunSettings.model_fields.keys():
            raise InputError(f"There is no setting {stray}. Did you mean {group}.{stray}?")
    return RunConfig(model, datamodule, checked(RunSettings, run, ""), search)


def outputs(config: dict[str, Any], stage: str) -> Outputs:
    """A new trainer, logger and callbacks for one fit."""
    resolved: Any = OmegaConf.to_container(_as_config(config | {"stage": stage}), resolve=True)
    callbacks = [_instantiate(each) for each in (resolved.get("callbacks") or {}).values() if each]
    trainer = _instantiate(resolved["trainer"], _partial_=True)
    settings = {"default_root_dir": resolved["out"], **trainer.keywords}
    return Outputs(trainer.func, settings, _instantiate(resolved.get("logger") or None), callbacks)


def to_yaml(config: dict[str, Any]) -> str:
    """The config as YAML that repeats the run, as in `--config-dir RUN --config-name config out=NEW`."""
    entry = OmegaConf.load(CONF / "train.yaml")
    defaults = ["_self_", *(each for each in entry.defaults if "override hydra/" in str(each))]
    repeated = {"defaults": defaults, **config, "overwrite": False, "resume": False, "hydra": entry.hydra}
    return OmegaConf.to_yaml(_as_config(repeated))


def _as_config(config: dict[str, Any]) -> DictConfig:
    escaped = _with_text_kept(config, lambda text: text.replace("${", r"\${"))
    return OmegaConf.create(escaped | {group: config[group] for group in MADE_FOR_EACH_FIT if group in config})


def _with_text_kept(value: Any, protect: Callable[[str], Any]) -> Any:
    """The config is resolved already, so a ${ in it is part of a path, and must not be read as an interpolation."""
    if isinstance(value, dict):
        return {key: _with_text_kept(each, protect) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_text_kept(each, protect) for each in value]
    return protect(value) if isinstance(value, str) and "${" in value else value


def _instantiate(node: Any, **keywords: Any) -> Any:
    """Hydra's `instantiate`, but an error in the target's own code is raised unwrapped, with its traceback."""
    try:
        return instantiate(_with_text_kept(node, Path), _convert_="all", **keywords)
    except InstantiationException as error:
        cause = error.__cause__
        if cause is None or isinstance(cause, ImportError):
            raise InputError(f"{node.get('_target_')} cannot be loaded: {cause or error}") from None
    raise cause
