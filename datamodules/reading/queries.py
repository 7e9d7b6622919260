"""What a trained model is asked about: pairs and moments."""

from numbers import Real
from typing import Any

import pandas as pd

from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.reading.formats import Reading, read
from penchant.datamodules.reading.sources import open_table
from penchant.errors import InputError


def read_more(source: Any, trained: DataSettings, feedback: Feedback, **columns: Any) -> Reading:
    """Read as the training data was read or, failing that, with no time column or as a plain table."""
    if isinstance(source, list | tuple | dict):
        source = pd.DataFrame(source)
    table = trained.model_copy(update={"format": "table", "header": None})
    plain = table.with_columns(**dict.fromkeys(dict(trained.columns)))
    if plain != trained and _names_user_and_item(source, plain):  # which outranks positions and formats
        trained = table.with_columns(
            **{role: None for role in ("user", "item") if isinstance(getattr(table.columns, role), int)}
        )
    choices = [trained, trained.with_columns(time=None), plain]
    attempts = [settings for n, settings in enumerate(choices) if settings not in choices[:n]]
    failures = []
    for settings in attempts:
        try:
            return read(source, settings.with_columns(**columns), feedback)
        except InputError as failure:
            failures.append(failure)
    raise failures[0]


def _names_user_and_item(source: Any, settings: DataSettings) -> bool:
    try:
        return {"user", "item"} <= set(open_table(source, settings).names or [])
    except InputError:
        return False


def read_queries(source: Any, trained: DataSettings) -> Reading:
    """Pairs to score. A list holds (user, item) or (user, item, time)."""
    if isinstance(source, list | tuple) and source and isinstance(source[0], list | tuple):
        source = pd.DataFrame(source).rename(columns=dict(enumerate(["user", "item", "time"])))
    as_pairs = trained if trained.format == "kddcup" else trained.model_copy(update={"format": "table"})
    return read_more(source, as_pairs, "implicit", value=False)


def read_time(time: Any) -> float:
    """Unix seconds, from a number of them, a datetime or ISO text."""
    try:
        is_number = isinstance(time, Real) or str(time).replace(".", "", 1).isdigit()
        return (
            pd.Timestamp(float(time), unit="s").timestamp()
            if is_number
            else pd.to_datetime(time, utc=True, format="ISO8601").timestamp()
        )
    except ValueError, TypeError, OverflowError:
        raise InputError(f"time={time} is not valid. Use Unix seconds, or the form 2024-03-14 09:30.") from None
