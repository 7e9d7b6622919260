"""`penchant compare`: leaderboards on the screen and in files."""

import logging
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
lazy import pandas as pd

from penchant.cli.leaderboard_chart import draw
from penchant.cli.leaderboard_tables import cells, latex, legend, markdown, records
from penchant.cli.leaderboards import Leaderboard, leaderboards
from penchant.errors import InputError, printable
from penchant.storage.atomic import replacing
lazy from penchant.serving.output import deliver

TEXTS = {".md": markdown, ".tex": latex}
SUFFIXES = *TEXTS, ".csv", ".png", ".svg", ".pdf"
SAME_SPLIT = "To compare them, train them on the same rows, with the same data.split, data.holdout and data.seed."

log = logging.getLogger(__name__)


def compare_runs(paths: list[Path], metrics: list[str] | None, outputs: list[Path]) -> None:
    """Print leaderboards of the runs in `paths`, and write them to each of `outputs`, by its suffix."""
    for path in outputs:
        if path.suffix not in SUFFIXES:
            raise InputError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}.")
    if not (found := leaderboards(paths, metrics)):
        raise InputError("None of those runs has held-out figures. Train with a data.split or a data.test_path.")
    if len(found) > 1 and all(len(leaderboard.entries) == 1 for leaderboard in found):
        first, second = (leaderboard.entries[0].runs[0].folder for leaderboard in found[:2])
        raise InputError(f"{first} and {second} have different splits, so they cannot be ranked. {SAME_SPLIT}")
    show(found)
    for path in outputs:
        _write(found, path)
        log.info(f"Wrote {path}.")


def show(found: list[Leaderboard]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 250
    for leaderboard in found:
        header, *rows = cells(leaderboard, intervals=len(leaderboard.metrics) == 1)
        table = Table("", *header, "run", box=box.SIMPLE_HEAD, show_edge=False)
        table.columns[1].max_width = 50
        for place, (entry, row) in enumerate(zip(leaderboard.entries, rows, strict=True), 1):
            more = f" and {len(entry.runs) - 1} more" * (len(entry.runs) > 1)
            table.add_row(str(place), *map(printable, [*row, f"{entry.runs[0].folder}{more}"]))
        console.print(f"\n{printable(leaderboard.title)}", soft_wrap=True)
        console.print(table)
        brackets = " Brackets are 95% intervals." * any(" to " in cell for row in rows for cell in row[1:])
        console.print(printable(legend(leaderboard)) + brackets, soft_wrap=True)
    if len(found) > 1:
        console.print(f"\nThe {len(found)} tables have different splits, and are ranked apart. {SAME_SPLIT}")


def _write(found: list[Leaderboard], path: Path) -> None:
    if path.suffix == ".csv":
        deliver([pd.DataFrame(records(found))], path)
    elif path.suffix in TEXTS:
        with replacing(path) as draft:
            draft.write_text("\n".join(map(TEXTS[path.suffix], found)), encoding="utf-8")
    else:
        draw(found, path)
