"""The settings of recency and trend, which every ranking model has, and the values that validation tries for them."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import PlainValidator

from penchant.datamodules.data.durations import seconds_in
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import Settings
from penchant.errors import InputError
from penchant.models.base.fading import in_time_units, span_in_days

type Choices = Iterator[tuple[str, list[Any]]]  # a setting and values for it, tried in this order


def _amount(value: Any) -> Any:
    if value is None or value is False:
        return value
    if value is True or not isinstance(value, int | float) or not 0 <= value <= 1000:
        raise ValueError("it should be a number from 0, false for off, or null to pick it on validation")
    return float(value)


def _half_life(value: Any) -> Any:
    if isinstance(value, str):
        seconds_in(value)
    elif value is not None and value is not False:
        if value is True or not isinstance(value, int | float) or not 0 < value < 1e12:
            raise ValueError("it should be a duration such as 30d, a number of days or positions, false or null")
        return float(value)
    return value


def only_off(reason: str) -> PlainValidator:
    """For a setting that cannot act in some model. Any value but null and false is refused, with the reason."""

    def check(value: Any) -> Any:
        if value is not None and value is not False:
            raise ValueError(reason)
        return value

    return PlainValidator(check)


class TimeSettings(Settings):
    """A null setting is picked on validation, and is off without any. See `penchant.models.base.recency`."""

    half_life: Annotated[Any, PlainValidator(_half_life)] = None  # of a user's history
    trend: Annotated[Any, PlainValidator(_amount)] = None  # the power of an item's lift; false turns all trend off
    trend_weight: Annotated[Any, PlainValidator(_amount)] = None  # of what is trending, added to every user's scores
    trend_half_life: Annotated[Any, PlainValidator(_half_life)] = None  # of the counts that trend uses

    def check_times(self, data: Interactions, ranking: bool) -> None:
        for name in TimeSettings.model_fields:
            if not (value := getattr(self, name)):
                continue
            if not ranking:
                raise InputError(f"model.{name} is for ranking models. For ratings, use the date term of svdfeature.")
            if data.times is None:
                raise InputError(f"model.{name} needs times or an order. Set data.columns.time, or leave it at null.")
            if not data.calendar and (name != "half_life" or isinstance(value, str)):
                raise InputError(f"model.{name}={value} needs dates, but the data has only an order.")
            if self.trend is False and name.startswith("trend_"):
                raise InputError(f"model.{name} has no effect with model.trend=false. Set model.trend=0 instead.")

    def recent_half_life(self, data: Interactions) -> float:
        """`trend_half_life` in seconds, or else a 60th of the span of the data."""
        return in_time_units(self.trend_half_life or usual_half_lives(data, [1 / 60])[0], data)

    def time_choices(self, data: Interactions, can_fade: bool) -> Choices:
        """Widely spaced values first, then closer ones. `can_fade` is whether the model can take a `half_life`."""
        if data.times is None:
            return
        has_trend = data.calendar and self.trend is not False
        if has_trend:
            yield "trend", [0.5]
            yield "trend_weight", [0.1, 0.3, 1, 3]
            yield "trend_half_life", usual_half_lives(data, [1 / 60, 1 / 180, 1 / 25])
        if can_fade:
            yield "half_life", usual_half_lives(data, [1 / 3, 1 / 12, 1 / 50]) if data.calendar else [8, 2, 1, 0.5]
        if has_trend:
            yield "trend", [0, 0.25, 0.5, 0.75]
            yield "trend_weight", [0.2, 0.5, 1.7]


def usual_half_lives(data: Interactions, shares: list[float]) -> list[float]:
    """Half-lives in days, as the given shares of the time that the data covers."""
    days = span_in_days(data)
    return [float(f"{share * days:.2g}") for share in shares]
