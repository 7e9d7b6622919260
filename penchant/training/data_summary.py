"""The data summary: what was read and how. It is logged before training, so that a misreading shows at once."""

import logging
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.feedback import apparent_feedback
from penchant.datamodules.data.holdout import Split
from penchant.errors import counted

ID_ROLES = "user", "item", "preferred", "other"
MOST_LISTED = 12

log = logging.getLogger(__name__)


def describe_data(dataset: Dataset, split: Split | None) -> dict[str, Any]:
    """Log the summary with examples of the ids, and return it without those examples."""
    summary = summarize(dataset, split)
    log.info(f"Data: {dataset.label}")
    for line in summary_lines(summary, dataset.notes.examples):
        log.info(f"  {line}")
    if table := dataset.user_table:
        summary["user_table"] = {"users": len(table.ids), "columns": table.roles, "other_columns": table.other_columns}
    return summary


def summarize(dataset: Dataset, split: Split | None) -> dict[str, Any]:
    """The summary as plain JSON values. It holds no ids and no paths, since it is saved with the model."""
    notes, rows, settings = dataset.notes, dataset.rows, dataset.settings
    summary = dataset.counts | {
        "dropped_by_reason": dict(dataset.dropped),
        "duplicates": dataset.duplicates if rows.others is None else "keep",
        "columns": dict(notes.columns),
        "examples": {role: cells for role, cells in notes.examples.items() if role not in ID_ROLES},
        "unused_columns": list(notes.unused),
        "notation": dict(notes.conventions),
        "events": dict(notes.events),
        "event_weights": settings.event_weights,
        "not_rated": notes.not_rated,
        "values": _values(dataset),
        "times": _times(dataset),
        "item_table": None,
        "split": None if split is None else _split(dataset, split),
    }
    if (table := dataset.item_table) and settings.items is not None:
        summary["item_table"] = {
            "items": len(table.ids),
            "columns": table.roles,
            "other_columns": table.other_columns,
            "dropped": table.dropped,
            "unread_numbers": table.unread_numbers,
            "unlisted": dataset.unlisted,
        }
    return summary


def summary_lines(summary: Mapping[str, Any], examples: Mapping[str, list[str]] | None = None) -> list[str]:
    """Render a summary.

    Args:
        summary: What `summarize` returned.
        examples: Cells to show for each role, which may include ids. By default, those in the summary.

    Returns:
        Lines of text, in which control characters from the data are escaped.
    """
    lines = (f"{topic:<8} {text}" for topic, text in _topics(summary, examples or summary["examples"]))
    return ["".join(each if each.isprintable() else ascii(each)[1:-1] for each in line) for line in lines]


def _values(dataset: Dataset) -> dict[str, Any] | None:
    values, least = dataset.rows.values, dataset.settings.min_value
    if values is None:
        return None
    figures = {"min": float(f"{values.min():g}"), "max": float(f"{values.max():g}"), "feedback": dataset.feedback}
    if dataset.feedback != "implicit":
        return figures
    has_threshold, name = least is not None and least > 0, dataset.notes.columns.get("value", "")
    return figures | {
        "min_value": least if has_threshold else None,
        "positive": int(np.count_nonzero(values >= least if has_threshold else values > 0)),
        "negative": int(np.count_nonzero(values < 0)),
        "look_like_ratings": not dataset.settings.event_weights and apparent_feedback(values, name) == "ratings",
    }


def _times(dataset: Dataset) -> dict[str, Any] | None:
    if (times := dataset.rows.times) is None:
        return None
    return {"first": float(times.min()), "last": float(times.max()), "calendar": dataset.calendar}


def _split(dataset: Dataset, split: Split) -> dict[str, Any]:
    parts = {name: part for name, part in (("val", split.val), ("test", split.test)) if part}
    return {
        "method": split.method,
        "fold": None if dataset.settings.fold is None else [dataset.settings.fold, dataset.settings.folds],
        "train": len(split.train),
        **{name: len(part.rows) for name, part in parts.items()},
        "history": sum(len(part.known) for part in parts.values() if part.by_fold_in),
        "repeats_dropped": int(sum(part.repeats for part in parts.values())),
    }


def _topics(summary: Mapping[str, Any], examples: Mapping[str, list[str]]) -> Iterator[tuple[str, str]]:
    notation = {
        "value": "",
        "time": {True: ", day first", False: ", month first", None: ""}[summary["notation"].get("day_first")],
    }
    if summary["notation"].get("decimal") == "comma":
        notation["value"] = ", with a decimal comma"
    for role, name in summary["columns"].items():
        shown = f" ({' | '.join(examples[role])})" if examples.get(role) else ""
        yield role, f"{name}{shown}{notation.get(role, '')}"
    if summary["unused_columns"]:
        yield "unused", _listed(summary["unused_columns"])
    if table := summary["item_table"]:
        yield from _item_table_topics(table, summary["items"])
    if table := summary.get("user_table"):
        yield from _role_topics(table, "user")
    yield "rows", _rows_line(summary)
    sizes = (counted(summary[f"{noun}s"], noun) for noun in ("interaction", "user", "item"))
    yield "kept", ", ".join(sizes)
    if summary["events"]:
        yield "events", _events_line(summary["events"], summary["event_weights"])
    yield "values", _values_line(summary["values"], summary["rows"])
    if summary["values"] and summary["values"].get("negative"):
        treatment = (
            "subtracted from its pair's sum, as a return is" if summary["duplicates"] == "sum" else "not a positive"
        )
        yield "", f"{counted(summary['values']['negative'], 'row')} below 0: each is {treatment}"
    if summary["not_rated"] and "not rated" not in summary["dropped_by_reason"]:
        yield "", f"{counted(summary['not_rated'], 'row')} not rated: each counts as seen, with the value 0"
    if (times := summary["times"]) and times["calendar"]:
        yield "times", f"{_moment(times['first'])} to {_moment(times['last'])} UTC"
    elif times:
        yield "order", f"the position in each line, with up to {counted(int(times['last']) + 1, 'item')} for a user"
    if summary["split"]:
        yield "split", _split_line(summary["split"])


def _role_topics(table: Mapping[str, Any], noun: str) -> Iterator[tuple[str, str]]:
    roles = ", ".join(f"{role}: {name}" for role, name in table["columns"].items())
    yield f"{noun}s", f"{table[f'{noun}s']:,} in the {noun} table; {roles}"
    if table["other_columns"]:
        yield "", f"not learnt from: {_listed(table['other_columns'])}"


def _item_table_topics(table: Mapping[str, Any], items: int) -> Iterator[tuple[str, str]]:
    yield from _role_topics(table, "item")
    if table["dropped"]:
        yield "", f"{counted(table['dropped'], 'row')} dropped (a total, or with no id)"
    for name, count in table["unread_numbers"].items():
        yield "", f"{name} has {counted(count, 'cell')} with no number, taken as missing"
    if table["unlisted"]:
        yield "", f"it lacks {table['unlisted']:,} of the {items:,} items"


def _rows_line(summary: Mapping[str, Any]) -> str:
    outcomes = [f"{count:,} dropped ({reason})" for reason, count in summary["dropped_by_reason"].items()]
    if repeats := summary["rows"] - summary["interactions"]:
        rule = summary["duplicates"]
        outcomes.append(f"{counted(repeats, 'repeat')} {'kept' if rule == 'keep' else f'merged by {rule}'}")
    return ", ".join([f"{summary['rows'] + summary['dropped']:,} read", *(outcomes or ["none dropped"])])


def _events_line(events: Mapping[str, int], weights: Mapping[str, float] | None) -> str:
    counts = _listed([f"{count:,} {kind or 'blank'}" for kind, count in events.items()])
    if weights is None:
        return f"{counts}; all count the same unless data.event_weights is set"
    return f"{counts}; weights {_listed([f'{kind}: {weight:g}' for kind, weight in weights.items()])}"


def _values_line(values: Mapping[str, Any] | None, rows: int) -> str:
    if values is None:
        return "none, so each row counts as 1"
    span = f"{values['min']:,g} to {values['max']:,g}"
    if values["feedback"] != "implicit":
        return f"{span}, learnt as {values['feedback']}"
    if values["min_value"] is not None:
        return f"{span}; {values['min_value']:g} or more is a positive, as in {values['positive'] / rows:.0%} of rows"
    if values["look_like_ratings"]:
        return f"{span}; these look like ratings, and even a low one is a positive unless data.min_value is set"
    return f"{span}; any above 0 is a positive, and a higher one counts for more in ials"


def _split_line(split: Mapping[str, Any]) -> str:
    verbs = {"train": "train", "val": "validate", "test": "test", "history": "fold the held-out users in"}
    sizes = [f"{split[part]:,} {verb}" for part, verb in verbs.items() if split.get(part)]
    if split["repeats_dropped"]:
        sizes.append(f"{counted(split['repeats_dropped'], 'held-out repeat')} dropped")
    fold = ", fold {} of {}".format(*split["fold"]) if split["fold"] else ""
    return f"{split['method']}{fold}: {', '.join(sizes)}"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more


def _moment(seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M}"
    except OverflowError:
        return f"{seconds:g} s"
