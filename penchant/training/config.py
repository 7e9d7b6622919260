"""Checked settings for one training run, from Hydra's config or from keywords. Both start from conf/."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from penchant.conf.defaults import defaults, model_names
from penchant.conf.validation import checked, overridden
from penchant.datamodules.base import DataModule
from penchant.datamodules.data.dataset import Dataset, Needs
from penchant.datamodules.data.settings import DataSettings, Settings
from penchant.errors import InputError, suggest
from penchant.evaluation.settings import EvalSettings
from penchant.models import Model
from penchant.models.base.time_settings import TimeSettings
from penchant.training.devices import choose_device


class SweepSettings(Settings):
    trials: PositiveInt
    minutes: PositiveFloat | None
    worker: NonNegativeInt


class RunSettings(Settings):
    """The top level of conf/train.yaml."""

    name: str
    stage: str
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
    """Everything that a run is given: the model, the datamodule and the top-level settings."""

    model: Model  # a template, which never gets data: each fit trains a new model with its settings
    datamodule: DataModule  # also a template
    run: RunSettings
    search: dict[str, Any] = field(default_factory=dict)  # the values that a sweep tries for each setting

    @classmethod
    def from_keywords(cls, model: str | type[Model], keywords: Mapping[str, Any], **run: Any) -> RunConfig:
        """Build a config without Hydra, as `penchant.fit` does.

        Args:
            model: A name in conf/model, or a subclass of `Model`.
            keywords: The `model.*` and `data.*` settings, and `eval`.
            run: The top-level settings, such as `epochs`.

        Returns:
            The checked config, with the defaults of conf/ for everything else.
        """
        name, kind, settings = _model_config(model)
        search = settings.pop("search", {})
        data = {key: value for key, value in keywords.items() if key in DataSettings.model_fields or key == "eval"}
        built = kind(**overridden(settings, {key: value for key, value in keywords.items() if key not in data}))
        top_level = defaults("train") | {"name": name, "trainer": defaults("trainer/default")}
        return cls(built, built.datamodule(**data), checked(RunSettings, overridden(top_level, run), ""), search)

    @property
    def name(self) -> str:
        return self.run.name

    @property
    def data(self) -> DataSettings:
        return self.datamodule.settings

    @property
    def evaluation(self) -> EvalSettings:
        return self.datamodule.evaluation

    @property
    def device(self) -> torch.device:
        return choose_device(self.run.trainer.get("accelerator"))

    def needs(self) -> Needs:
        """What the model takes from the data. An ensemble takes the kind of feedback that its members do."""
        needs = self.model.needs()
        if needs.feedback is None and (members := getattr(self.model.settings, "members", None)):
            kinds = {self.member(config).model.feedback for config in members}
            needs = needs._replace(feedback="labels" if "labels" in kinds else min(kinds))
        return needs

    def dataset(self) -> Dataset:
        return self.datamodule.read(self.needs())

    def with_model(self, **settings: Any) -> RunConfig:
        """The same run, with some of the model's settings changed."""
        return replace(self, model=type(self.model)(**dict(self.model.settings) | settings))

    def member(self, config: str | Mapping[str, Any]) -> RunConfig:
        """The config of one member of an ensemble, from a name or from settings with `model` and perhaps `epochs`."""
        settings = {"model": config} if isinstance(config, str) else dict(config)
        if settings.get("model", self.model.name) == self.model.name:
            raise InputError(f"model.members: {config} must name another model, as in {{model: ials, factors: 128}}.")
        run = self.run.model_dump(exclude={"sweep", "name"}) | {"epochs": settings.pop("epochs", self.run.epochs)}
        for shared in settings.keys() & DataSettings.model_fields.keys():
            raise InputError(f"model.members: {shared} is shared by all members. Set data.{shared}.")
        member = RunConfig.from_keywords(settings.pop("model"), settings | {"eval": dict(self.evaluation)}, **run)
        shared = {
            name: getattr(self.model.settings, name)
            for name in TimeSettings.model_fields.keys() & member.model.open_settings
        }
        return member if member.model.handles_time else member.with_model(**shared)


def _model_config(model: str | type[Model]) -> tuple[str, type[Model], dict[str, Any]]:
    """The name, the class and the settings of a config in conf/model, or of a user's own class."""
    if isinstance(model, type) and issubclass(model, Model) and hasattr(model, "name"):
        return model.name, model, {}
    if not isinstance(model, str):
        raise InputError('A model is a name, or a class declared as `class Mine(penchant.Model, name="mine")`.')
    if model in model_names():
        settings = defaults(f"model/{model}")
        return model, resolve_name(settings.pop("_target_")), settings
    if model not in Model.registry:
        raise InputError(f"There is no model named {model}. {suggest(model, model_names() | Model.registry.keys())}")
    return model, Model.registry[model], {}
