"""The files in conf/, read as Hydra would, for callers that do without it."""

import copy
from functools import cache
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf

CONF = Path(__file__).parent


def defaults(name: str) -> dict[str, Any]:
    """A file in conf/, without the parts that are addressed to Hydra."""
    return copy.deepcopy(_read(name))


@cache
def _read(name: str) -> dict[str, Any]:
    config: Any = OmegaConf.to_container(OmegaConf.load(CONF / f"{name}.yaml"))
    config.pop("hydra", None)
    parents = [entry for entry in config.pop("defaults", []) if isinstance(entry, str) and entry != "_self_"]
    parent = _read(str(Path(name).parent / parents[0].partition("@")[0])) if parents else {}
    return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.merge(parent, config)))


@cache
def model_names() -> frozenset[str]:
    """The configs in conf/model."""
    return frozenset(path.stem for path in (CONF / "model").glob("*.yaml"))
