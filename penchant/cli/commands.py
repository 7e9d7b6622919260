"""The `penchant` command. Anything slow to import waits until a command needs it."""

import json
import logging
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from penchant.cli.startup import exit_as_usual, slow_imports
from penchant.cli.terminal import command, serve_if_not_first
from penchant.errors import InputError

if TYPE_CHECKING:
    from penchant.serving.recommender import Recommender

BYTES_PER_ROW = 200  # of a list, through all its copies on the way to the file

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
log = logging.getLogger(__name__)

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A run folder or a model file.")]
Rows = Annotated[Path, typer.Argument(help="A table like the one that the model trained on.")]
Users = Annotated[list[str] | None, typer.Option("--user", metavar="ID", help="A user's id. Repeat it for several.")]
User = Annotated[str | None, typer.Option(metavar="ID", help="A user's id.")]
Item = Annotated[str | None, typer.Option(metavar="ID", help="An item's id or title.")]
K = Annotated[int, typer.Option("-k", help="The length of a list.")]
Time = Annotated[str | None, typer.Option(help="The moment to score at, as Unix seconds or 2024-03-14T09:30.")]
TableOutput = Annotated[Path | None, typer.Option("--output", help="Write a .csv, .parquet or .jsonl file.")]
ModelOutput = Annotated[Path | None, typer.Option("--output", help="Write the new model to this file.")]
InPlace = Annotated[bool, typer.Option("--in-place", help="Replace MODEL.")]


@app.callback()
def options(
    plugin: Annotated[list[str] | None, typer.Option(metavar="MODULE", help="Import your own model.")] = None,
) -> None:
    """Train recommenders and use them."""
    for name in plugin or []:
        exit_as_usual()
        try:
            import_module(name)
        except ModuleNotFoundError as error:
            raise InputError(f"--plugin {name}: {error}. Add its folder to PYTHONPATH.") from None


def _load(path: Path) -> Recommender:
    with slow_imports():
        from penchant.storage.stored import opened

        with opened(path, "numpy"):  # a wrong path is refused before the long import
            pass
        from penchant.api import load
    return load(path)


def _ask(path: Path, verb: str, time: str | None = None, **question: Any) -> Any:
    with slow_imports():
        from penchant.serving.shortcut import answer

    if time is not None:
        question["time"] = time
    elif (table := answer(path, verb, **question)) is not None:
        return table
    return getattr(_load(path), verb)(**question)


def _deliver(parts: Any, output: Path | None) -> None:
    from penchant.serving.output import deliver

    deliver(parts, output)


@app.command(add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def train(context: typer.Context) -> None:
    """Train a model: penchant train model=bpr data.path=plays.csv"""
    from penchant.cli.train import run_trials

    run_trials(context.args)


@app.command()
def recommend(
    model: ModelPath,
    user: Users = None,
    everyone: Annotated[bool, typer.Option("--all", help="Every user.")] = False,
    history: Annotated[Path | None, typer.Option(help="Rows of people to serve, who may be new.")] = None,
    k: K = 10,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="List only this item. Repeat it for several.")
    ] = None,
    deny: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="Never list this item. Repeat it for several.")
    ] = None,
    exclude_seen: Annotated[bool, typer.Option("--exclude-seen/--include-seen")] = True,
    time: Time = None,
    output: TableOutput = None,
    memory: Annotated[
        int, typer.Option(min=1, metavar="MB", help="For --all's lists in progress, besides the model.")
    ] = 256,
    devices: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Cards or processes for --all.")] = 1,
) -> None:
    """List the best items for some users or for all."""
    if (user and everyone) or not (user or everyone or history):
        raise InputError("Say whom to recommend for, with one of --user ID, --all or --history FILE.")
    serve_if_not_first()
    filters: dict[str, Any] = {"k": k, "allow": allow, "deny": deny, "exclude_seen": exclude_seen}
    if user and not history:
        _deliver([_ask(model, "recommend", time, users=user, **filters)], output)
        return
    recommender = _load(model)
    filters |= {"history": history, "time": time, "rows_at_once": memory * 2**20 // BYTES_PER_ROW}
    if history:
        _deliver(recommender.recommend_in_batches(user, **filters), output)
        return
    from penchant.serving.batch import lists_for_everyone

    with lists_for_everyone(recommender, model, devices, filters) as parts:
        _deliver(_with_progress(parts, len(recommender.users)) if output else parts, output)


def _with_progress(parts: Iterator[Any], users: int) -> Iterator[Any]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task(f"Recommending for {users:,} users", total=users)
        for part in parts:
            yield part
            progress.advance(task, int((part["rank"] == 1).sum()))
        progress.update(task, completed=users)


@app.command()
def predict(
    model: ModelPath,
    pairs: Annotated[Path, typer.Argument(help="A table of users, items and perhaps times.")],
    output: TableOutput = None,
) -> None:
    """Score given pairs of users and items."""
    _deliver([_ask(model, "predict", pairs=pairs)], output)


@app.command()
def similar(model: ModelPath, item: Item = None, user: User = None, k: K = 10, output: TableOutput = None) -> None:
    """List what is most like an item, or like a user."""
    _deliver([_ask(model, "similar", item=item, k=k, user=user)], output)


@app.command()
def explain(
    model: ModelPath,
    user: Annotated[str, typer.Option(metavar="ID", help="A user's id.")],
    item: Annotated[str, typer.Option(metavar="ID", help="An item's id or title.")],
    time: Time = None,
    output: TableOutput = None,
) -> None:
    """Break a score into its parts."""
    parts = _ask(model, "explain", time, user=user, item=item).astype({"part": str})
    _deliver([parts if output else parts.dropna(axis=1, how="all")], output)
    log.info(f"The parts add up to {parts.contribution.sum():.6f}, before any sigmoid or clipping.")


@app.command()
def evaluate(model: ModelPath, rows: Rows) -> None:
    """Print the test metrics on new rows, as JSON."""
    print(json.dumps(_load(model).evaluate(rows), indent=2))


def _destination(model: Path, output: Path | None, in_place: bool) -> Path:
    if (output is None) != in_place:
        raise InputError("Say where the new model goes, with either --output FILE or --in-place.")
    from penchant.storage.stored import locate

    if output and locate(output).exists():
        raise InputError(f"{output} exists. Choose another --output, or use --in-place to replace MODEL.")
    return output or model


@app.command()
def update(
    model: ModelPath,
    rows: Rows,
    output: ModelOutput = None,
    in_place: InPlace = False,
    items: Annotated[Path | None, typer.Option(help="An item table, for the titles of new items.")] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="By default, a small share of the first training's.")
    ] = None,
) -> None:
    """Take in new rows, users and items."""
    destination, newer = _destination(model, output, in_place), _load(model).update(rows, items=items, epochs=epochs)
    newer.save(destination)
    log.info(f"Saved {len(newer.users):,} users and {len(newer.items):,} items to {destination}.")


@app.command()
def forget(
    model: ModelPath,
    user: Annotated[list[str], typer.Option(metavar="ID", help="A user's id. Repeat it for several.")],
    output: ModelOutput = None,
    in_place: InPlace = False,
) -> None:
    """Remove users' ids, rows and parameters."""
    destination = _destination(model, output, in_place)
    _load(model).forget(user).save(destination)
    from penchant.storage.run_folder import files_with_user_data

    log.info(f"Saved to {destination}. Your training data is untouched.")
    for path in files_with_user_data(model, including_model=not in_place):
        print(f"Still holds their data: {path}")


@app.command()
def export(model: ModelPath, output: Annotated[Path, typer.Option(help="A folder.")], time: Time = None) -> None:
    """Write user and item vectors for an inner-product index."""
    _load(model).export(output, time=time)
    log.info(f"Wrote users.parquet and items.parquet to {output}.")


@app.command()
def inspect(model: ModelPath) -> None:
    """Print what a model file holds, as JSON."""
    print(json.dumps(_load(model).inspect(), indent=2, ensure_ascii=False))


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, or folders of them.")],
    output: Annotated[Path, typer.Option(help="Where to draw accuracy against time.")] = Path("compare.png"),
) -> None:
    """Rank finished runs, and draw accuracy against time."""
    from penchant.cli.compare import boards, draw, show

    if not (found := boards(runs)):
        raise InputError("None of those runs has held-out figures. Train with a data.split or a data.test_path.")
    show(found)
    draw(found, output)
    log.info(f"Drew {output}.")


def main() -> None:
    with command():
        app(prog_name="penchant")
