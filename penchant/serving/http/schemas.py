"""The bodies of requests and answers, with their limits. No field can name a file or a URL."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, model_validator

from penchant.datamodules.data.limits import MAX_ID_LENGTH
from penchant.serving.search import MANY_ROWS

MAX_BODY_BYTES = 2**20
MAX_USERS = 1000
MAX_K = 1000
MAX_AUDIENCE = 100_000
MAX_ROWS = 10_000  # of a history, or of pairs to score
MAX_LISTED = MANY_ROWS  # users times k. Past this, a search would import torch

Text = Annotated[str, Field(strict=True, max_length=MAX_ID_LENGTH)]
Id = Text | Annotated[int, Field(strict=True, gt=-(2**63), lt=2**63)]
Time = Annotated[Text | StrictFloat, Field(description="Unix seconds, or text such as 2024-03-14T09:30.")]
K = Annotated[int, Field(strict=True, ge=1, le=MAX_K)]
Value = Id | StrictFloat | StrictBool | None
Condition = Value | list[Value] | dict[Literal["in", "not", "min", "max", "above", "below"], Value | list[Value]]
Items = Annotated[
    Id | list[Id] | list[tuple[Id, Id]] | dict[Text, list[Id]],
    Field(description="Ids or titles, for everybody; or (user, item) pairs; or an object from users to their items."),
]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def keywords(self) -> dict[str, Any]:
        """The verb's arguments."""
        return vars(self)


class Pair(Request):
    user: Id
    item: Id
    time: Time | None = None


class HistoryRow(Request):
    user: Id | None = None
    item: Id
    value: StrictFloat | None = None
    time: Time | None = None


def _table(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Rows as columns. One that no row gives is left out, and one of mixed types becomes text."""
    table = {}
    for name in rows[0]:
        cells = [row[name] for row in rows]
        if kinds := {type(cell) for cell in cells if cell is not None}:
            table[name] = cells if len(kinds) == 1 else [cell if cell is None else str(cell) for cell in cells]
    return table


def _listed(items: Any) -> list[Any] | None:
    """Always a list, since `recommend` would take a lone text for a path."""
    if isinstance(items, dict):
        items = [(user, item) for user, theirs in items.items() for item in theirs]
    if not isinstance(items, list):
        return None if items is None else [items]
    return [tuple(map(str, each)) if isinstance(each, tuple) else each for each in items]


class Recommend(Request):
    users: Id | Annotated[list[Id], Field(max_length=MAX_USERS)] | None = None
    k: K = 10
    history: Annotated[
        Annotated[list[Id], Field(max_length=MAX_ROWS)]
        | Annotated[list[HistoryRow], Field(max_length=MAX_ROWS)]
        | None,
        Field(description="One visitor's items, oldest first; or rows."),
    ] = None
    allow: Items | None = None
    deny: Items | None = None
    where: dict[Text, Condition] | None = None
    max_per: dict[Text, K] | None = None
    diversity: Annotated[StrictFloat, Field(ge=0, le=1)] = 0
    exclude_seen: StrictBool | None = None
    time: Time | None = None
    context: dict[Text, Id] | None = None

    @property
    def history_rows(self) -> list[HistoryRow]:
        return [row for row in self.history or () if isinstance(row, HistoryRow)]

    @property
    def user_count(self) -> int:
        asked = len(self.users) if isinstance(self.users, list) else 1
        return max(asked, len({row.user for row in self.history_rows}))

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.users is None and self.history is None:
            raise ValueError("give users or a history")
        if (users := self.user_count) > MAX_USERS or users * self.k > MAX_LISTED:
            raise ValueError(f"a request may have {MAX_USERS:,} users, and users times k may be {MAX_LISTED:,}")
        return self

    def keywords(self) -> dict[str, Any]:
        history = _table(list(map(vars, rows))) if (rows := self.history_rows) else self.history
        return vars(self) | {"history": history, "allow": _listed(self.allow), "deny": _listed(self.deny)}


class Predict(Request):
    pairs: Annotated[list[tuple[Id, Id] | tuple[Id, Id, Time] | Pair], Field(min_length=1, max_length=MAX_ROWS)]

    def keywords(self) -> dict[str, Any]:
        triples = (vars(pair).values() if isinstance(pair, Pair) else (*pair, None) for pair in self.pairs)
        return {"pairs": _table([dict(zip(Pair.model_fields, triple, strict=False)) for triple in triples])}


class Similar(Request):
    item: Id | None = None
    user: Id | None = None
    k: K = 10


class Explain(Pair):
    pass


class Audience(Request):
    item: Id
    k: Annotated[int, Field(strict=True, ge=1, le=MAX_AUDIENCE)] = 100
    exclude_seen: StrictBool | None = None
    time: Time | None = None


class Search(Request):
    side: Literal["user", "item"] = "item"
    text: Text = ""
    k: K = 10


class History(Request):
    user: Id
    k: K = 10


class Results(BaseModel):
    results: list[dict[str, Any]] = Field(description="The rows of the table that the Python verb returns.")


class Problem(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok", "stale"] = Field(description="Stale means that a newer file could not be served.")
    problem: str | None
    loaded: str = Field(description="When the model in service was loaded.")


class About(BaseModel):
    model: str
    users: int
    items: int
    item_columns: list[str]
    has_dates: bool
