"""Leaderboards as Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterator
from statistics import mean, stdev
from typing import Any

from penchant.cli.leaderboards import Entry, Leaderboard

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


def formatted(entry: Entry, part: str, metric: str, interval: bool = False) -> str:
    """The mean and deviation of several runs, or one run's value and, if asked for, its 95% interval."""
    if len(values := entry.values(part, metric)) > 1:
        return f"{mean(values):.4f} ± {stdev(values):.4f}"
    ends = [*entry.values(part, f"{metric}_low"), *entry.values(part, f"{metric}_high")]
    bracket = " ({:.4f} to {:.4f})".format(*ends) if ends and interval else ""
    return f"{values[0]:.4f}{bracket}" if values else ""


def p_value(leaderboard: Leaderboard, entry: Entry, metric: str) -> str:
    if not (test := leaderboard.test_of(entry, metric)):
        return ""
    return ("<0.001" if test.corrected < 0.001 else f"{test.corrected:.3f}") + "*" * (test.corrected < SIGNIFICANCE)


def cells(leaderboard: Leaderboard, intervals: bool = False) -> list[list[str]]:
    """The header and then a row for each entry. A column with nothing in it is left out."""
    entries, first = leaderboard.entries, leaderboard.metrics[0]
    columns = [["model", *(entry.label for entry in entries)]]
    columns.append([f"val {first}", *(formatted(entry, "val", first, intervals) for entry in entries)])
    for metric in leaderboard.metrics:
        columns.append([f"test {metric}", *(formatted(entry, "test", metric, intervals) for entry in entries)])
        columns.append(["p", *(p_value(leaderboard, entry, metric) for entry in entries)])
    columns.append(["seconds", *(f"{entry.seconds:.1f}" for entry in entries)])
    return [list(row) for row in zip(*(column for column in columns if any(column[1:])), strict=True)]


def legend(leaderboard: Leaderboard) -> str:
    text = (
        "Ranked by validation."
        if leaderboard.ranked_by == "val"
        else "Ranked by test, for want of a shared validation."
    )
    if any(len(entry.runs) > 1 for entry in leaderboard.entries):
        text += " ± is the deviation over seeds or folds."
    if leaderboard.tests and leaderboard.reference:
        text += f" p is from a paired t-test against {leaderboard.reference.label}, with Holm's correction"
        text += (
            f" for {len(leaderboard.tests)} comparisons" * (len(leaderboard.tests) > 1)
            + f"; * is below {SIGNIFICANCE}."
        )
    return text


def markdown(leaderboard: Leaderboard) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", text.replace("\n", " "))

    header, *rows = ([escaped(cell) for cell in row] for row in cells(leaderboard))
    lines = (f"| {' | '.join(row)} |" for row in [header, ["---", *["---:"] * (len(header) - 1)], *rows])
    return "\n".join([escaped(leaderboard.title), "", *lines, "", escaped(legend(leaderboard)), ""])


def latex(leaderboard: Leaderboard) -> str:
    """A table for the booktabs package."""
    symbols = str.maketrans(LATEX_SYMBOLS)
    header, *rows = (" & ".join(cell.translate(symbols) for cell in row) + r" \\" for row in cells(leaderboard))
    caption, columns = f"{leaderboard.title}. {legend(leaderboard)}".translate(symbols), "l" + "r" * header.count(" & ")
    start = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    end = [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join([*start, r"\toprule", header, r"\midrule", *rows, *end])


def records(leaderboards: list[Leaderboard]) -> Iterator[dict[str, Any]]:
    """A row of unrounded numbers for each entry and metric."""
    for number, leaderboard in enumerate(leaderboards, 1):
        for place, entry in enumerate(leaderboard.entries, 1):
            for metric in leaderboard.metrics:
                row = {"table": number, "rank": place, "model": entry.label, "metric": metric, "runs": len(entry.runs)}
                for part in ("val", "test"):
                    values = entry.values(part, metric)
                    row[part] = mean(values) if values else None
                    row[f"{part}_deviation"] = stdev(values) if len(values) > 1 else None
                test = leaderboard.test_of(entry, metric)
                row |= {"p": test and test.p_value, "p_holm": test and test.corrected}
                yield row | {"seconds": entry.seconds, "run": str(entry.runs[0].folder)}
