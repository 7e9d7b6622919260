"""Leaderboards as Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterator
from statistics import mean, stdev
from typing import Any

from penchant.cli.boards import Board, Entry

SIGNIFICANCE = 0.05
LATEX_SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "\n": " ",
}


def figure(entry: Entry, part: str, metric: str, interval: bool = False) -> str:
    """The mean and deviation of several runs, or one run's value and, if asked for, its 95% interval."""
    if len(values := entry.values(part, metric)) > 1:
        return f"{mean(values):.4f} ± {stdev(values):.4f}"
    ends = [*entry.values(part, f"{metric}_low"), *entry.values(part, f"{metric}_high")]
    bracket = " ({:.4f} to {:.4f})".format(*ends) if ends and interval else ""
    return f"{values[0]:.4f}{bracket}" if values else ""


def p_value(board: Board, entry: Entry, metric: str) -> str:
    if not (test := board.test_of(entry, metric)):
        return ""
    return ("<0.001" if test.corrected < 0.001 else f"{test.corrected:.3f}") + "*" * (test.corrected < SIGNIFICANCE)


def cells(board: Board, intervals: bool = False) -> list[list[str]]:
    """The header and then a row for each entry. A column with nothing in it is left out."""
    entries, first = board.entries, board.metrics[0]
    columns = [["model", *(entry.label for entry in entries)]]
    columns.append([f"val {first}", *(figure(entry, "val", first, intervals) for entry in entries)])
    for metric in board.metrics:
        columns.append([f"test {metric}", *(figure(entry, "test", metric, intervals) for entry in entries)])
        columns.append(["p", *(p_value(board, entry, metric) for entry in entries)])
    columns.append(["seconds", *(f"{entry.seconds:.1f}" for entry in entries)])
    return [list(row) for row in zip(*(column for column in columns if any(column[1:])), strict=True)]


def legend(board: Board) -> str:
    text = "Ranked by validation." if board.ranked_by == "val" else "Ranked by test, for want of a shared validation."
    if any(len(entry.runs) > 1 for entry in board.entries):
        text += " ± is the deviation over seeds or folds."
    if board.tests and board.reference:
        text += f" p is from a paired t-test against {board.reference.label}, with Holm's correction"
        text += f" for {len(board.tests)} comparisons" * (len(board.tests) > 1) + f"; * is below {SIGNIFICANCE}."
    return text


def markdown(board: Board) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", text.replace("\n", " "))

    header, *rows = ([escaped(cell) for cell in row] for row in cells(board))
    lines = (f"| {' | '.join(row)} |" for row in [header, ["---", *["---:"] * (len(header) - 1)], *rows])
    return "\n".join([escaped(board.title), "", *lines, "", escaped(legend(board)), ""])


def latex(board: Board) -> str:
    """A table for the booktabs package."""
    symbols = str.maketrans(LATEX_SYMBOLS)
    header, *rows = (" & ".join(cell.translate(symbols) for cell in row) + r" \\" for row in cells(board))
    caption, columns = f"{board.title}. {legend(board)}".translate(symbols), "l" + "r" * header.count(" & ")
    start = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    end = [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join([*start, r"\toprule", header, r"\midrule", *rows, *end])


def records(boards: list[Board]) -> Iterator[dict[str, Any]]:
    """A row of unrounded numbers for each entry and metric."""
    for number, board in enumerate(boards, 1):
        for place, entry in enumerate(board.entries, 1):
            for metric in board.metrics:
                row = {"table": number, "rank": place, "model": entry.label, "metric": metric, "runs": len(entry.runs)}
                for part in ("val", "test"):
                    values = entry.values(part, metric)
                    row[part] = mean(values) if values else None
                    row[f"{part}_deviation"] = stdev(values) if len(values) > 1 else None
                test = board.test_of(entry, metric)
                row |= {"p": test and test.p_value, "p_holm": test and test.corrected}
                yield row | {"seconds": entry.seconds, "run": str(entry.runs[0].folder)}
