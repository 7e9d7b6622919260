"""Speed on a GPU: python -m benchmarks.gpu_speed

The kernels run beside the plain torch route and implicit's CUDA build, and then every model is fitted. Whatever has
not started when the time is nearly up is skipped.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any

import torch
from lightning import Trainer
lazy import implicit.gpu

import penchant
from benchmarks import peers
from benchmarks.common import SHAPES, events, installed, play_matrices, print_race, side_by_side
from penchant import kernels
from penchant.conf.defaults import model_names
from penchant.datamodules.data.synthetic import generate
from penchant.training.config import RunConfig
from penchant.training.devices import choose_device

AUTOGRAD_BATCH = 2**18
RACE_EPOCHS = 10
LAST_START = 60  # seconds before the time is up


def seconds(call: Callable[[], Any], device: torch.device) -> float:
    """The median of three, after one call to compile."""
    times = []
    for _ in range(4):
        torch.get_device_module(device).synchronize()
        start = perf_counter()
        call()
        torch.get_device_module(device).synchronize()
        times.append(perf_counter() - start)
    return sorted(times[1:])[1]


def epoch_seconds(name: str, rows: Any, device: torch.device, **settings: Any) -> float:
    run_config = RunConfig.from_keywords(name, {"path": rows, **settings})
    model = run_config.model.attach(run_config.dataset().everything()).place(device)
    model.trainer = Trainer(accelerator="cpu", logger=False)
    model.initialize()
    loader, optimizer = model.datamodule.loader(model.data, **model.loader_options()), model.configure_optimizers()
    model.on_fit_start()

    def epoch() -> None:
        for batch in loader.batches(0):
            if model.fused:
                with torch.no_grad():
                    model.fused_step(batch)
            else:
                optimizer.zero_grad()
                model.loss(batch).backward()
                optimizer.step()

    return seconds(epoch, device)


def top_k(users: int, items: int, device: torch.device) -> None:
    """Norms vary by a factor of a few, as trained factors' do."""
    queries = torch.randn(users, 64, device=device)
    vectors = torch.randn(items, 64, device=device) * torch.rand(items, 1, device=device).add(0.3)
    rows = torch.full((users,), -1, device=device)
    nothing = kernels.Sparse(rows.new_zeros(2), rows.new_zeros(1).int())
    ours = seconds(lambda: kernels.top_k(queries, kernels.catalogue(vectors), 10, nothing, rows), device)
    plain = seconds(lambda: [(part @ vectors.T).topk(10) for part in queries[: users // 20].split(2048)], device) * 20
    print(
        f"top-10, {users:,} by {items:,}: {ours:.3g} s; matmul and topk, from a twentieth of the users, {plain:.3g} s"
    )


def race_implicit(shape: str, device: torch.device) -> None:
    if not installed("implicit"):
        return
    if not implicit.gpu.HAS_CUDA:  # it would stay on the CPU in silence
        print("implicit has no CUDA build here, and is left out. Its wheel needs rmm-cu13.")
        return
    train, test = play_matrices(shape)
    for name, ours, theirs in (
        ("ials", peers.penchant_ials, peers.implicit_ials),
        ("bpr", peers.penchant_bpr, peers.implicit_bpr),
    ):
        fits = {"penchant": ours, "implicit": theirs}
        calls = {side: partial(fit, train, 64, RACE_EPOCHS, device.type) for side, fit in fits.items()}
        heading = f"{name}, {shape}, 64 factors, {RACE_EPOCHS} epochs"
        print_race(heading, side_by_side(calls, 3), lambda tables: f"recall@10 {peers.recall(tables, train, test):.4f}")


def fit_and_recommend(name: str, rows: Any, items: Any, device: torch.device) -> None:
    def fit(data: Any) -> penchant.Recommender:
        return penchant.fit(name, data, items=items, min_value=3, epochs=2, device=device.type)

    fit(rows[::10])  # compiles
    start, trained = perf_counter(), fit(rows)
    fitted = perf_counter()
    trained.recommend(rows.user.unique()[:1000])
    print(f"{name}: 2 epochs, {fitted - start:.2f} s; 1,000 lists, {perf_counter() - fitted:.2f} s")


def steps(options: argparse.Namespace, device: torch.device) -> Iterator[partial]:
    rows, memory = events(options.shape)[0][["user", "item", "rating"]], torch.empty(2**28, device=device)
    bandwidth = 2 * memory.nbytes / seconds(memory.clone, device)
    print(f"{len(rows):,} interactions; a copy moves {bandwidth / 1e9:.0f} GB/s")

    def epoch(name: str, rows_moved: int, factors: int, **settings: Any) -> None:
        taken = epoch_seconds(name, rows, device, factors=factors, **settings)
        share = len(rows) * rows_moved * factors * 4 / taken / bandwidth
        line = f"{taken * 1000:.1f} ms an epoch, {len(rows) / taken / 1e6:.0f} M/s, {share:.0%} of the bandwidth"
        if name != "ials":
            settings |= {"optimizer": "sgd", "learning_rate": 1e-5, "batch_size": AUTOGRAD_BATCH}
            line += f"; {epoch_seconds(name, rows, device, **settings) / taken:.1f}x autograd"
        print(f"{name}, {factors} factors: {line}")

    yield from (partial(epoch, "ials", 6, factors) for factors in (64, 128))
    yield from (partial(epoch, "bpr", 6, 64, candidates=1), partial(epoch, "mf", 4, 64), partial(epoch, "svdpp", 7, 64))
    yield partial(top_k, options.catalogue, options.catalogue, device)
    yield partial(race_implicit, options.shape, device)
    service = generate(10_000, 5200, options.events)
    small, items = service.events().drop(columns="plays"), service.item_table()
    yield from (partial(fit_and_recommend, name, small, items, device) for name in sorted(model_names()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="films")
    parser.add_argument("--catalogue", type=int, default=10**6)
    parser.add_argument("--events", type=int, default=850_000, help="of the data that every model is fitted on")
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    deadline = perf_counter() + 60 * options.minutes - LAST_START
    for step in steps(options, choose_device(options.device)):
        if perf_counter() < deadline:
            step()
        else:
            print(f"Out of time, so skipped: {step.func.__name__} {step.args[0]}")


if __name__ == "__main__":
    main()
