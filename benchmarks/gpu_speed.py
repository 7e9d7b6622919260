"""The CUDA kernels beside the plain torch route on the same card: python -m benchmarks.gpu_speed"""

import argparse
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch
from lightning import Trainer

from benchmarks.common import SHAPES, events
from penchant import kernels
from penchant.training.config import RunConfig

AUTOGRAD_BATCH = 2**18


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="films")
    parser.add_argument("--catalogue", type=int, default=10**6)
    parser.add_argument("--device", type=torch.device, default="cuda")
    options = parser.parse_args()
    device, rows = options.device, events(options.shape)[0][["user", "item", "rating"]]
    memory = torch.empty(2**28, device=device)
    bandwidth = 2 * memory.nbytes / seconds(memory.clone, device)
    print(f"{len(rows):,} interactions; a copy moves {bandwidth / 1e9:.0f} GB/s")

    def report(title: str, taken: float, rows_moved: int, factors: int, plain: float | None = None) -> None:
        share = len(rows) * rows_moved * factors * 4 / taken / bandwidth
        against = f"; {plain / taken:.1f}x autograd" if plain else ""
        speed = f"{taken * 1000:.1f} ms an epoch, {len(rows) / taken / 1e6:.0f} M/s"
        print(f"{title}: {speed}, {share:.0%} of the bandwidth{against}")

    for factors in (64, 128):
        report(f"ials {factors}", epoch_seconds("ials", rows, device, factors=factors), 6, factors)
    for name, rows_moved, settings in (("bpr", 6, {"candidates": 1}), ("mf", 4, {}), ("svdpp", 7, {})):
        plain = epoch_seconds(
            name, rows, device, optimizer="sgd", learning_rate=1e-5, batch_size=AUTOGRAD_BATCH, **settings
        )
        report(name, epoch_seconds(name, rows, device, **settings), rows_moved, 64, plain)
    top_k(options.catalogue, options.catalogue, device)


if __name__ == "__main__":
    main()
