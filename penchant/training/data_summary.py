"""What was read and how, printed before training so that a misreading shows at once."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.feedback import apparent_feedback
from penchant.datamodules.data.holdout import Split
from penchant.errors import counted

log = logging.getLogger(__name__)


def describe_data(dataset: Dataset, split: Split | None) -> None:
    log.info(f"Data: {dataset.label}")
    for topic, line in _lines(dataset, split):
        log.info(f"  {topic:<8} {line}")


def _lines(dataset: Dataset, split: Split | None) -> Iterator[tuple[str, str]]:
    counts, rows = dataset.counts, dataset.rows
    if dataset.columns:
        yield "columns", _roles(dataset.columns)
    if dataset.item_table and dataset.settings.items is not None:
        yield "items", f"{dataset.item_table.label}: {_roles(dataset.item_table.roles)}"
    if dataset.unlisted:
        yield "", f"it lacks {dataset.unlisted:,} of the {counts['items']:,} items"
    fates = [f"{count:,} dropped ({reason})" for reason, count in dataset.dropped.items() if count]
    if repeats := counts["rows"] - counts["interactions"]:
        fates.append(
            f"{counted(repeats, 'repeat')} " + (f"merged by {dataset.duplicates}" if rows.others is None else "kept")
        )
    yield "rows", ", ".join([f"{counts['rows'] + counts['dropped']:,} read", *(fates or ["none dropped"])])
    yield "kept", f"{counts['interactions']:,} interactions, {counts['users']:,} users, {counts['items']:,} items"
    yield "values", _values(dataset)
    if dataset.calendar and rows.times is not None:
        yield "times", f"{_moment(rows.times.min())} to {_moment(rows.times.max())} UTC"
    if split:
        parts = {verb: part for verb, part in (("validate", split.val), ("test", split.test)) if part}
        sizes = [f"{len(split.train):,} train", *(f"{len(part.rows):,} {verb}" for verb, part in parts.items())]
        if history := sum(len(part.known) for part in parts.values() if part.by_fold_in):
            sizes.append(f"{history:,} fold the held-out users in")
        if dropped := sum(part.repeats for part in parts.values()):
            sizes.append(f"{counted(dropped, 'held-out repeat')} dropped")
        fold = "" if dataset.settings.fold is None else f", fold {dataset.settings.fold} of {dataset.settings.folds}"
        yield "split", f"{split.method}{fold}: {', '.join(sizes)}"


def _roles(columns: dict[str, str]) -> str:
    return ", ".join(f"{role}: {name}" for role, name in columns.items())


def _moment(seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M}"
    except OverflowError:
        return f"{seconds:g} s"


def _values(dataset: Dataset) -> str:
    values, least = dataset.rows.values, dataset.settings.min_value
    if values is None:
        return "none, so each row counts as 1"
    span = f"{values.min():,g} to {values.max():,g}"
    if dataset.feedback != "implicit":
        return f"{span}, learnt as {dataset.feedback}"
    if least is not None and least > 0:
        return f"{span}; {least:g} or more is a like, as in {np.mean(values >= least):.0%} of rows"
    if apparent_feedback(values, dataset.columns.get("value", "")) == "ratings":
        return f"{span}; these look like ratings, and even a low one is read as a like. data.min_value sets the bar"
    return f"{span}; any above 0 is a like, and a higher one counts for more in ials"
