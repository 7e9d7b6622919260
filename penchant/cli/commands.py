"""The `penchant` command. Anything slow to import waits until a command needs it."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich.console import Console
lazy from rich.progress import Progress

from penchant.cli.options import (
    Allow,
    Deny,
    Device,
    Diversity,
    ExcludeSeen,
    InPlace,
    Item,
    ItemTable,
    K,
    MaxPer,
    ModelOutput,
    ModelPath,
    Rows,
    TableOutput,
    Time,
    Users,
    Where,
    rule_keywords,
)
from penchant.cli.startup import exit_as_usual, slow_imports
from penchant.cli.terminal import command, serve_if_not_first
from penchant.errors import InputError, counted, printable
from penchant.storage.stored import Stored, find_model, locate
from penchant.training.environment import world_size
lazy from penchant.serving.batch import lists_for_everyone
lazy from penchant.serving.http import server
lazy from penchant.serving.output import deliver
lazy from penchant.serving.recommender import Recommender
lazy from penchant.serving.search import is_bulk
lazy from penchant.storage.locks import locked_model
lazy from penchant.storage.saving import files_with_user_data, remove_user_data

BYTES_PER_ROW = 200  # of a list, through all its copies on the way to the file

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
log = logging.getLogger(__name__)


@app.callback()
def load_plugins(
    plugin: Annotated[list[str] | None, typer.Option(metavar="MODULE", help="Import your own model.")] = None,
) -> None:
    """Train recommenders and use them."""
    for name in plugin or []:
        exit_as_usual()
        try:
            import_module(name)
        except ModuleNotFoundError as error:
            raise InputError(f"--plugin {name}: {error}. Add its folder to PYTHONPATH.") from None


def _load(path: Path, device: str | None = None, module: bool = False) -> Recommender:
    """Open a model. It is memory-mapped, unless `module` says that the command will need its torch module."""
    find_model(path)  # a wrong path is refused before the imports
    with slow_imports():
        if module:
            import_module("penchant.storage.model_file")
        return Recommender(Stored.read(path, mapped=not module), device=device)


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
    allow: Allow = None,
    deny: Deny = None,
    where: Where = None,
    max_per: MaxPer = None,
    diversity: Diversity = None,
    items: ItemTable = None,
    exclude_seen: ExcludeSeen = None,
    time: Time = None,
    output: TableOutput = None,
    memory: Annotated[
        int, typer.Option(min=1, metavar="MB", help="For --all's lists in progress, besides the model.")
    ] = 256,
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda or auto. By default cpu, but auto for --all on many users.")
    ] = None,
    devices: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="GPUs or processes for --all.")] = 1,
) -> None:
    """List the best items for some users or for all."""
    if (user and everyone) or not (user or everyone or history):
        raise InputError("Say whom to recommend for, with one of --user ID, --all or --history FILE.")
    serve_if_not_first()
    request = rule_keywords(allow, deny, where, max_per, diversity, items)
    request |= {"k": k, "exclude_seen": exclude_seen, "time": time, "rows_at_once": memory * 2**20 // BYTES_PER_ROW}
    if user or history:
        deliver(_load(model, device).recommend_in_batches(user, history=history, **request), output)
        return
    with slow_imports():
        stored, is_shared = Stored.read(model), devices > 1 or world_size() > 1
        may_use_gpu = is_shared or is_bulk(len(stored.users), k)  # looking for one takes seconds
        recommender = Recommender(stored, device=device or ("auto" if may_use_gpu else "cpu"))
    with (
        lists_for_everyone(recommender, model, devices, request)
        if is_shared
        else nullcontext(recommender.recommend_in_batches(**request))
    ) as parts:
        deliver(_with_progress(parts, len(recommender.users)) if output else parts, output)


def _with_progress(parts: Iterator[Any], users: int) -> Iterator[Any]:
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
    device: Device = None,
) -> None:
    """Score given pairs of users and items."""
    deliver([_load(model, device).predict(pairs)], output)


@app.command()
def similar(
    model: ModelPath,
    item: Annotated[str | None, typer.Option(metavar="ID", help="An item's id or title.")] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="A user's id.")] = None,
    k: K = 10,
    output: TableOutput = None,
    device: Device = None,
) -> None:
    """List what is most like an item, or like a user."""
    deliver([_load(model, device).similar(item, k, user=user)], output)


@app.command()
def explain(
    model: ModelPath,
    user: Annotated[str, typer.Option(metavar="ID", help="A user's id.")],
    item: Item,
    time: Time = None,
    output: TableOutput = None,
    device: Device = None,
) -> None:
    """Break a score into its parts."""
    parts = _load(model, device).explain(user, item, time=time).astype({"part": str})
    deliver([parts if output else parts.dropna(axis=1, how="all")], output)
    log.info(f"The parts add up to {parts.contribution.sum():.6f}, before any sigmoid or clipping.")


@app.command()
def audience(
    model: ModelPath,
    item: Item,
    k: K = 100,
    exclude_seen: ExcludeSeen = None,
    time: Time = None,
    output: TableOutput = None,
    device: Device = None,
) -> None:
    """List the users who would like an item most."""
    deliver([_load(model, device).audience(item, k, exclude_seen=exclude_seen, time=time)], output)


@app.command()
def evaluate(
    model: ModelPath,
    rows: Rows,
    allow: Allow = None,
    deny: Deny = None,
    where: Where = None,
    max_per: MaxPer = None,
    diversity: Diversity = None,
    items: ItemTable = None,
    device: Device = None,
) -> None:
    """Print the test metrics on new rows, as JSON."""
    rules = rule_keywords(allow, deny, where, max_per, diversity, items)
    print(json.dumps(_load(model, device, module=True).evaluate(rows, **rules), indent=2))


@contextmanager
def _destination(model: Path, output: Path | None, in_place: bool) -> Iterator[Path]:
    """Where a changed model goes. In place, the file is locked from before it is read until it is replaced."""
    if (output is None) != in_place:
        raise InputError("Say where the new model goes, with either --output FILE or --in-place.")
    if output and locate(output).exists():
        raise InputError(f"{output} exists. Choose another --output, or use --in-place to replace MODEL.")
    with locked_model(find_model(model)) if in_place else nullcontext():
        yield output or model


@app.command()
def update(
    model: ModelPath,
    rows: Annotated[Path | None, typer.Argument(help="A table like the one that the model trained on.")] = None,
    output: ModelOutput = None,
    in_place: InPlace = False,
    items: ItemTable = None,
    users: Annotated[Path | None, typer.Option(help="A fresh table of users' attributes.")] = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="By default, a small share of the first training's.")
    ] = None,
    device: Device = None,
) -> None:
    """Take in new rows, users and items."""
    with _destination(model, output, in_place) as destination:
        old = _load(model, device, module=True)
        new = old.update(rows, items=items, users=users, epochs=epochs)
        if new is old and in_place:
            log.info(f"{model} is unchanged.")
            return
        new.save(destination)
    counts = new.metrics["data"]
    log.info(f"Saved {counted(counts['users'], 'user')} and {counted(counts['items'], 'item')} to {destination}.")


@app.command()
def forget(
    model: ModelPath,
    user: Users = None,
    item: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="An item's id or title. Repeat it for several.")
    ] = None,
    output: ModelOutput = None,
    in_place: InPlace = False,
) -> None:
    """Remove users or items from a model."""
    with _destination(model, output, in_place) as destination:
        new = _load(model, module=True).forget(user, items=item)
        for path in remove_user_data(model) if in_place and user else ():  # first, so that a killed job can be repeated
            log.info(f"Deleted {path}, which held users' data.")
        new.save(destination)
    log.info(f"Saved to {destination}. Your training data is untouched.")
    for path in [locate(model)] * (not in_place) + files_with_user_data(model) if user else ():
        print(f"Still holds their data: {path}")


@app.command()
def export(
    model: ModelPath, output: Annotated[Path, typer.Option(help="A folder.")], time: Time = None, device: Device = None
) -> None:
    """Write user and item vectors for an inner-product index."""
    _load(model, device).export(output, time=time)
    log.info(f"Wrote users.parquet and items.parquet to {output}.")


@app.command()
def serve(
    context: typer.Context,
    model: ModelPath,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token in PENCHANT_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="Processes, which share the model's memory.")] = 1,
    items: ItemTable = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name that the Host header may have, as from a proxy.")
    ] = None,
    device: Device = None,
) -> None:
    """Answer over HTTP, and show a page to try the model on."""
    plugins = context.find_root().params["plugin"] or []
    server.serve(
        model,
        host=host,
        port=port,
        workers=workers,
        items=items,
        hosts=allow_host or [],
        device=device,
        plugins=plugins,
    )


@app.command()
def inspect(model: ModelPath) -> None:
    """Print what a model file holds, as JSON."""
    print(printable(json.dumps(Stored.read(model, mapped=True).describe(), indent=2, ensure_ascii=False)))


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, or folders of them.")],
    metric: Annotated[
        list[str] | None, typer.Option(help="What to show and test, such as recall@20. The first ranks the runs.")
    ] = None,
    output: Annotated[
        list[Path] | None, typer.Option(help="A .md, .csv or .tex table, or a chart. By default compare.png.")
    ] = None,
) -> None:
    """Rank finished runs, and test their differences."""
    from penchant.cli.compare import compare_runs

    compare_runs(runs, metric, output or [Path("compare.png")])


@app.command(context_settings={"allow_extra_args": True})
def split(
    context: typer.Context, parquet: Annotated[bool, typer.Option("--parquet", help="In place of CSV.")] = False
) -> None:
    """Write the parts that train would use: penchant split data.path=plays.csv out=splits"""
    with slow_imports():
        from penchant.cli.split import write_parts

    write_parts(context.args, ".parquet" if parquet else ".csv")


@app.command()
def doctor() -> None:
    """Print versions and devices, check the GPU's kernels, and time a small fit. Paste it into a bug report."""
    with slow_imports():
        from penchant.cli.doctor import print_report

    logging.getLogger("penchant").setLevel(logging.WARNING)  # the fits' notes are no part of the report
    if not print_report():
        raise typer.Exit(1)


def main() -> None:
    with command():
        app(prog_name="penchant")
