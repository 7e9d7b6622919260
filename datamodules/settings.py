"""The types and ranges of `data.*`. Defaults and meanings are in conf/data/default.yaml."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, NonNegativeInt, StrictBool

Feedback = Literal["implicit", "ratings", "labels"]
Column = NonNegativeInt | str


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Columns(Settings):
    user: Column | None
    item: Column | None
    value: StrictBool | Column | None
    time: StrictBool | Column | None


class ItemColumns(Settings):
    id: Column | None
    title: Column | None
    features: list[Column] | Column | None
    parents: list[Column] | Column | None
    shared_ids: bool | None


class DataSettings(Settings):
    path: Any
    val_path: Any
    test_path: Any
    format: Literal["table", "adjacency", "triples", "kddcup"]
    columns: Columns
    items: Any
    item_columns: ItemColumns
    unlabeled: Any
    header: bool | None
    encoding: str
    decimal: Literal["point", "comma"] | None
    day_first: bool | None
    duplicates: Literal["sum", "mean", "last", "max"] | None
    min_value: FiniteFloat | None
    split: Literal["random", "last", "time", "none"] | None
    holdout: Annotated[float, Field(gt=0, lt=0.5)]

    def duplicate_rule(self, feedback: Feedback) -> str:
        return self.duplicates or ("sum" if feedback == "implicit" else "last")

    def with_columns(self, **columns: Any) -> "DataSettings":
        return self.model_copy(update={"columns": self.columns.model_copy(update=columns)})
