"""How near the CPU kernels come to this machine's limits: python -m benchmarks.machine

The arithmetic limit is a large float32 matrix product. The memory limit is summing 64-factor rows in a random order,
from a table of the size that the kernel gathers from.
"""

from collections.abc import Callable
from timeit import repeat
from typing import Any

import torch
from lightning import Trainer
from torch.nn.functional import embedding_bag, normalize

from benchmarks.common import events
from penchant import kernels
from penchant.training.config import RunConfig

# For each interaction: the rows that an epoch must fetch, and its floating-point operations for each factor.
WORK = {"ials": (2, 2 * 3 * 4), "bpr": (2, 14), "mf": (1, 8)}


def best(call: Callable[[], Any]) -> float:
    return min(repeat(call, number=1, repeat=3))


def rows_a_second(rows: int) -> float:
    table, order = kernels.new_table(rows, 64).normal_(), torch.randint(rows, (2**16, 128))
    return order.numel() / best(lambda: embedding_bag(order, table, mode="sum"))


@torch.no_grad()
def main() -> None:
    square = torch.randn(3000, 3000)
    peak = 2 * 3000**3 / best(lambda: square @ square)
    print(f"matrix product: {peak / 1e9:.0f} GFLOP/s")
    for shape in ("films", "music"):
        frame = events(shape)[0][["user", "item", "rating"]]
        for name, (rows, operations) in WORK.items():
            run_config = RunConfig.from_keywords(name, {"path": frame} | ({"candidates": 1} if name == "bpr" else {}))
            model = run_config.model.attach(data := run_config.dataset().everything())
            model.trainer = Trainer(accelerator="cpu", logger=False)
            model.initialize(), model.on_fit_start()
            batches = list(model.datamodule.loader(data, **model.loader_options()).batches(0))
            rate = len(data) / best(lambda model=model, batches=batches: list(map(model.fused_step, batches)))
            limit = rows_a_second(data.item_count)
            shares = f"{rate * rows / limit:.0%} of {limit / 1e6:.0f}M rows/s, "
            shares += f"{rate * operations * 64 / peak:.0%} of the product"
            print(f"{shape} {name:<5} {rate / 1e6:.0f}M interactions/s: {shares}", flush=True)
    queries, items = normalize(torch.randn(10_000, 64)), kernels.catalogue(normalize(torch.randn(50_000, 64)))
    seconds = best(lambda: kernels.top_k(queries, items, 10, data.seen, torch.full((10_000,), -1)))
    print(f"top-10 of unit vectors, unpruned: {2 * 64 * 10_000 * 50_000 / seconds / peak:.0%} of the product")


if __name__ == "__main__":
    main()
