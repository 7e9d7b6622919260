"""What a trained model is asked about: pairs and moments."""

from numbers import Real
from typing import Any

import pandas as pd

from penchant.datamodules.reading.formats import Reading, read
from penchant.datamodules.settings import DataSettings
from penchant.errors import InputError


def read_more(source: Any, trained: DataSettings, feedback: Any, **columns: Any) -> Reading:
    """Read as the training data was read or, failing that, as a plain table."""
    if isinstance(source, list | tuple | dict):
        source = pd.DataFrame(source)
    plain = trained.model_copy(update={"format": "table", "header": None}).with_columns(
        **dict.fromkeys(dict(trained.columns))
    )
    try:
        return read(source, trained.with_columns(**columns), feedback)
    except InputError as first:
        if plain == trained:
            raise
        try:
            return read(source, plain.with_columns(**columns), feedback)
        except InputError:
            raise first from None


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
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"time={time} is not valid. Use Unix seconds, or the form 2024-03-14 09:30.") from None
