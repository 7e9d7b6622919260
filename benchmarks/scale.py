"""From a file to a saved model on large generated data: python -m benchmarks.scale [films|kdd|catalogue ...] (Linux)

The files take 10 GB of the temporary folder. Each measurement has a process of its own, and its memory is that
process's peak, imports included.
"""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import penchant
from benchmarks.common import CACHE, SHAPES, events, peak_gigabytes
from penchant.datamodules.data import synthetic
from penchant.models import Model

KDD_USERS, KDD_ITEMS, KDD_RATINGS, KDD_COPIES = 1_000_000, 625_000, 253_000_000, 40


def written(name: str, parts: Callable[[], Iterator[pd.DataFrame]]) -> Path:
    if not (path := CACHE / name).exists():
        CACHE.mkdir(exist_ok=True)
        tables = (pa.Table.from_pandas(part, preserve_index=False) for part in parts())
        kind = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
        with kind(CACHE / "draft", (first := next(tables)).schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
        (CACHE / "draft").rename(path)
    return path


def films(copies: int) -> Iterator[pd.DataFrame]:
    """Each copy has users of its own."""
    frame = events("films")[0][["user", "item", "plays"]]
    return (frame.assign(user=frame.user + copy * SHAPES["films"][0]) for copy in range(copies))


def kdd() -> Iterator[pd.DataFrame]:
    """Each copy has users of its own, and moves every artist along, so that the whole catalogue is rated."""
    users, rows = KDD_USERS // KDD_COPIES, KDD_RATINGS // KDD_COPIES
    service = synthetic.generate(users, KDD_ITEMS, 3 * rows)
    kept = np.sort(np.random.default_rng(0).choice(len(service.users), rows, replace=False))
    for copy in range(KDD_COPIES):
        items = (service.items[kept] + copy * 1201 * synthetic.ITEMS_PER_ARTIST) % KDD_ITEMS
        columns = {"rating": 20 * service.ratings[kept], "time": service.times[kept]}
        yield pd.DataFrame({"user": service.users[kept] + copy * users, "item": items, **columns})


def kdd_items() -> Iterator[pd.DataFrame]:
    nothing = np.zeros(0)
    table = synthetic.MusicService(*[nothing] * 5, np.zeros((KDD_ITEMS, 0))).item_table()
    numbers = pd.Series(np.arange(KDD_ITEMS).astype(str), table["item"])
    yield table.assign(**{name: table[name].map(numbers) for name in ("item", "album", "artist")})


def catalogue() -> Iterator[pd.DataFrame]:
    """The music shape, and a long tail in which each further item has one play, up to 10 million."""
    frame, users = events("music")[0][["user", "item", "plays"]], SHAPES["music"][0]
    tail = np.setdiff1d(np.arange(10_000_000, dtype=np.int32), frame["item"].unique())
    yield frame
    yield pd.DataFrame(
        {
            "user": np.random.default_rng(0).integers(users, size=len(tail), dtype=np.int32),
            "item": tail,
            "plays": np.float32(1),
        }
    )


def train(name: str, path: Path, settings: dict[str, Any]) -> None:
    penchant.fit(name, **{key: value for key, value in settings.items() if key != "items"})  # compiles
    stamps, step = [perf_counter()], Model.on_train_epoch_start
    Model.on_train_epoch_start = lambda model: stamps.append(perf_counter()) or step(model)
    model = penchant.fit(name, path, **settings)
    stamps.append(perf_counter())
    model.save(CACHE / "model.safetensors")
    seconds, rows, epoch = perf_counter() - stamps[0], len(model.model.data), np.diff(stamps[1:]).mean()
    print(
        f"{path.name} {name}: {rows:,} rows, {seconds:.0f} s, {1e9 * seconds / rows:.0f} ns a row; "
        f"{epoch:.1f} s an epoch, {1e9 * epoch / rows:.0f} ns a row; {peak_gigabytes():.1f} GB",
        flush=True,
    )


def serve() -> None:
    import implicit

    model = penchant.load(CACHE / "model.safetensors")
    users, start = model.users[np.arange(10_000)], perf_counter()
    model.recommend(users)
    ours = perf_counter() - start
    print(f"top-10 for 10,000 users, as the first call: {ours:.1f} s, {peak_gigabytes():.1f} GB")
    peer = implicit.cpu.bpr.BayesianPersonalizedRanking()
    peer.user_factors, peer.item_factors = (table.detach().numpy() for table in model.model.vectors()[:2])
    start = perf_counter()
    peer.recommend(np.arange(500), None, filter_already_liked_items=False)
    theirs = perf_counter() - start
    print(f"implicit, for 500 of them: {theirs:.1f} s, which is {20 * theirs / ours:.0f}x as long a user")


def apart(work: Callable, *arguments: Any) -> None:
    process = multiprocessing.get_context("spawn").Process(target=work, args=arguments)
    process.start()
    process.join()


def main(cases: list[str]) -> None:
    if "films" in cases:
        for copies in (1, 10):
            path = written(f"films-{copies}x.csv", lambda copies=copies: films(copies))
            for name in ("ials", "bpr"):
                apart(train, name, path, {"epochs": 3})
    if "kdd" in cases:
        settings = {"terms": ["implicit", "date", "taxonomy"], "epochs": 1, "item_columns": {"shared_ids": True}}
        apart(
            train, "svdpp", written("kdd.parquet", kdd), settings | {"items": written("kdd-items.parquet", kdd_items)}
        )
    if "catalogue" in cases:
        apart(train, "bpr", written("catalogue.parquet", catalogue), {"epochs": 3})
        apart(serve)


if __name__ == "__main__":
    main(sys.argv[1:] or ["films", "kdd", "catalogue"])
