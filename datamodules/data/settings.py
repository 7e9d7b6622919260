"""The types and ranges of `data.*`. Defaults and meanings are in conf/data/default.yaml."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveInt,
    StrictBool,
)

from penchant.datamodules.data.durations import seconds_in

Feedback = Literal["implicit", "ratings", "labels"]
Column = NonNegativeInt | str
SOURCES = "path", "val_path", "test_path", "items", "users", "unlabeled"


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Columns(Settings):
    user: Column | None
    item: Column | None
    value: StrictBool | Column | None
    time: StrictBool | Column | None
    event: StrictBool | Column | None = None  # older model files lack it
    context: list[str] | str | None = None

    @property
    def context_names(self) -> list[str]:
        return [self.context] if isinstance(self.context, str) else self.context or []


class ItemColumns(Settings):
    id: Column | None
    title: Column | None
    features: list[Column] | Column | None
    parents: list[Column] | Column | None
    shared_ids: bool | None
    text: list[Column] | Column | None = None
    vector: list[Column] | Column | None = None


class UserColumns(Settings):
    id: Column | None = None
    features: list[Column] | Column | None = None
    text: list[Column] | Column | None = None
    vector: list[Column] | Column | None = None


class Download(Settings):
    url: str
    checksum: str | None = None
    member: str | None = None  # of a zip file


def _share_or_count(holdout: float | str) -> float | str:
    if isinstance(holdout, str):
        seconds_in(holdout)
    elif not (0 < holdout < 0.5 or (holdout >= 1 and holdout.is_integer())):
        raise ValueError("it should be a share between 0 and 0.5, a whole number of rows, or a duration such as 7d")
    return holdout


def _listed(values: Any) -> list[Any]:
    """One value stands for a list of it. NaN, which a model file cannot hold, is an empty cell."""
    listed = list(values) if isinstance(values, list | tuple | set) else [values]
    return ["empty" if each is None or each != each else each for each in listed]


class DataSettings(Settings):
    path: Any
    val_path: Any
    test_path: Any
    format: Literal["table", "wide", "adjacency", "sequences", "triples", "kddcup"]
    columns: Columns
    items: Any
    item_columns: ItemColumns
    users: Any = None
    user_columns: UserColumns = UserColumns()
    encoder: Annotated[str, BeforeValidator(str)] | None = None
    unlabeled: Any
    header: bool | None
    encoding: str
    decimal: Literal["point", "comma"] | None
    day_first: bool | None
    duplicates: Literal["sum", "mean", "last", "max"] | None
    event_weights: dict[Annotated[str, BeforeValidator(str)], Annotated[float, Field(ge=-1e6, le=1e6)]] | None
    missing: Annotated[list[float | str], BeforeValidator(_listed)] | None
    order: bool | None
    repeats: bool | None
    min_value: FiniteFloat | None
    downloads: dict[Literal["path", "test_path", "items"], Download]
    cache: Any
    k_core: PositiveInt | tuple[PositiveInt, PositiveInt] | None
    split: Literal["random", "last", "time", "users", "items", "none"] | None
    holdout: Annotated[float | str, Field(union_mode="left_to_right"), AfterValidator(_share_or_count)]
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None
    fold: NonNegativeInt | None
    folds: Annotated[int, Field(ge=2, le=100)]

    @property
    def calendar(self) -> bool:
        """Whether times are Unix seconds. Otherwise they are positions, which have no date."""
        return self.format != "sequences" and not self.order

    @property
    def missing_numbers(self) -> list[float]:
        """The numbers in `missing`, as the float32 values that rows hold."""
        return [float(np.float32(each)) for each in self.missing or () if not isinstance(each, str)]

    def without_sources(self) -> DataSettings:
        """These settings without paths and tables, as a model file keeps them."""
        return self.model_copy(update=dict.fromkeys([*SOURCES, "cache"]) | {"downloads": {}})

    def duplicate_rule(self, feedback: Feedback) -> str:
        return self.duplicates or ("sum" if feedback == "implicit" else "last")

    def with_columns(self, **columns: Any) -> DataSettings:
        return self.model_copy(update={"columns": self.columns.model_copy(update=columns)})
