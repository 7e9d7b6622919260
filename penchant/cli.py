"""The `penchant` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from penchant.errors import InputError
from penchant.terminal import command, slow_imports

if TYPE_CHECKING:
    from penchant.recommender import Recommender

app = typer.Typer(
    help="Train recommenders and use them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A run folder or a model file.")]


def _load(path: Path) -> "Recommender":
    with slow_imports():
        from penchant.api import load
    return load(path)


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def train(context: typer.Context) -> None:
    """Train a model: penchant train model=bpr data.path=plays.csv"""
    from penchant.hydra_app import main

    main(context.args)


@app.command()
def recommend(
    model: ModelPath,
    user: Annotated[list[str] | None, typer.Option("--user", help="A user's id. Repeat it for several.")] = None,
    k: Annotated[int, typer.Option("-k", help="Items for each user.")] = 10,
) -> None:
    """Print the best unseen items for some users."""
    with command():
        if not user:
            raise InputError("Say whom to recommend for, with --user ID.")
        lists = _load(model).recommend(user, k)
        print(lists.to_string(index=False) if len(lists) else "No items are left to recommend.", file=sys.stdout)


@app.command()
def predict(
    model: ModelPath,
    pairs: Annotated[Path, typer.Argument(help="A table of users, items and perhaps times.")],
    output: Annotated[Path | None, typer.Option(help="Write a .csv, .parquet or .jsonl file.")] = None,
) -> None:
    """Score given pairs of users and items."""
    with command():
        scores = _load(model).predict(pairs)
        from penchant.output import deliver

        deliver([scores], output)


def main() -> None:
    app(prog_name="penchant")
