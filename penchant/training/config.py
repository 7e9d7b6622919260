"""Checked settings for one training run, from Hydra's config or from keywords. Both start from conf/."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from penchant.conf.defaults import CONF, defaults
from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.settings import DataSettings, Settings
from penchant.errors import InputError, suggest
from penchant.models import Model
from penchant.training.devices import choose_device


class SweepSettings(Settings):
    trials: PositiveInt
    minutes: PositiveFloat | None
    worker: NonNegativeInt


class RunSettings(Settings):
    epochs: PositiveInt | None
    refit: bool
    seed: Annotated[NonNegativeInt, Field(lt=2**63)]
    threads: Annotated[int, Field(ge=1, le=1024)] | None
    deterministic: bool
    out: str
    overwrite: bool
    resume: bool
    trainer: dict[str, Any]
    sweep: SweepSettings | None = None


@dataclass(frozen=True)
class RunConfig:
    name: str  # of the model's config
    model: type[Model]
    settings: Model.Settings
    data: DataSettings
    run: RunSettings
    search: dict[str, Any]  # the values that a sweep tries for each setting

    @classmethod
    def from_config(cls, name: str, config: Mapping[str, Any], kind: type[Model] | None = None) -> RunConfig:
        run = dict(config)
        model, data = dict(run.pop("model")), checked(DataSettings, run.pop("data"), "data.")
        try:
            codecs.lookup(data.encoding)
        except LookupError:
            raise InputError(
                f"data.encoding={data.encoding} is not an encoding. Try utf-8, cp1252 or utf-16."
            ) from None
        target, search = model.pop("_target_", None), model.pop("search", {})
        kind = kind or resolve_name(target)
        for group, settings in {"model": kind.Settings, "data": DataSettings}.items():
            for stray in run.keys() & settings.model_fields.keys() - RunSettings.model_fields.keys():
                raise InputError(f"There is no setting {stray}. Did you mean {group}.{stray}?")
        return cls(name, kind, checked(kind.Settings, model, "model."), data, checked(RunSettings, run, ""), search)

    @classmethod
    def from_keywords(cls, model: str | type[Model], keywords: Mapping[str, Any], **run: Any) -> RunConfig:
        name = model if isinstance(model, str) else getattr(model, "name", None)
        known = {path.stem for path in (CONF / "model").glob("*.yaml")}
        if not isinstance(name, str):
            raise InputError('A model is a name, or a class declared as `class Mine(penchant.Model, name="mine")`.')
        if name not in known | Model.registry.keys():
            raise InputError(f"There is no model named {name}. {suggest(name, known | Model.registry.keys())}")
        config = defaults("train") | {"data": defaults("data/default"), "trainer": defaults("trainer/default")}
        config["model"] = defaults(f"model/{name}") if name in known else {}
        for key, value in keywords.items():
            group = config["data" if key in config["data"] else "model"]
            group[key] = group[key] | value if isinstance(group.get(key), dict) and isinstance(value, dict) else value
        config["trainer"] |= run.pop("trainer", {})
        kind = model if isinstance(model, type) else None if name in known else Model.registry[name]
        return cls.from_config(name, config | run, kind)

    @property
    def device(self) -> torch.device:
        return choose_device(self.run.trainer.get("accelerator"))

    def dataset(self) -> Dataset:
        needs = self.model.needs(self.settings)
        if needs.feedback is None and (members := getattr(self.settings, "members", None)):
            kinds = {self.member(config).model.feedback for config in members}
            needs = needs._replace(feedback="labels" if "labels" in kinds else min(kinds))
        return Dataset(self.data, needs)

    def member(self, config: str | Mapping[str, Any]) -> RunConfig:
        """One of an ensemble's members: a name, or settings that include `model` and perhaps `epochs`."""
        settings = {"model": config} if isinstance(config, str) else dict(config)
        if settings.get("model", self.name) == self.name:
            raise InputError(f"model.members: {config} must name another model, as in {{model: ials, factors: 128}}.")
        run = self.run.model_dump(exclude={"sweep"}) | {"epochs": settings.pop("epochs", self.run.epochs)}
        for shared in settings.keys() & DataSettings.model_fields.keys():
            raise InputError(f"model.members: {shared} is shared by all members. Set data.{shared}.")
        return replace(RunConfig.from_keywords(settings.pop("model"), settings, **run), data=self.data)


def checked[Checked: Settings](kind: type[Checked], values: Any, prefix: str) -> Checked:
    """The settings, or an error that names the first bad one."""
    try:
        return kind.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
    path = []
    for step in map(str, error["loc"]):
        path.append(step)
        inner = kind.model_fields[step].annotation if step in kind.model_fields else None
        if not (isinstance(inner, type) and issubclass(inner, Settings)):
            break
        kind = inner  # type: ignore[assignment]
    name = (prefix + ".".join(path)).rstrip(".")
    if error["type"] == "extra_forbidden":
        raise InputError(f"There is no setting {name}. {suggest(path[-1], kind.model_fields)}")
    if error["type"] == "missing":
        raise InputError(f"{name} must be set.")
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    raise InputError(f"{name}={error['input']} is not valid: {reason}{'' if reason.endswith('?') else '.'}")
