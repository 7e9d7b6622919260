"""`penchant serve` under load, beside implicit behind a bare FastAPI route: python -m benchmarks.serving_load

Each client keeps one connection, and asks for a random user's top 10 as soon as it has its last answer. Both servers
have the same factors, and share the machine with the clients. It needs Linux, and the `serve` and `bench` extras.
"""

import argparse
import asyncio
import json
import os
import random
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

import numpy as np
import psutil
from fastapi import FastAPI
from pydantic import BaseModel
from scipy.sparse import csr_matrix, load_npz, save_npz
lazy from implicit.cpu.als import AlternatingLeastSquares

import penchant
lazy from benchmarks.common import CACHE
lazy from penchant.datamodules.data import synthetic

ITEMS, CLIENTS = 300_000, 8


def prepared(users: int, events: int) -> Path:
    """A folder with a trained model, and the same factors and history for implicit."""
    folder = CACHE / f"load-{users}-{events}"
    if not (folder / "plays.npz").exists():
        service = synthetic.generate(users, ITEMS, events)
        plays = csr_matrix((service.plays.astype(np.float32), (service.users, service.items)), (users, ITEMS))
        recommender = penchant.fit("ials", plays, epochs=6, device="cpu")
        recommender.save(folder / "model.safetensors")
        np.savez(folder / "factors", **{name: each.numpy() for name, each in recommender.model.state_dict().items()})
        save_npz(folder / "plays.npz", plays, compressed=False)
    return folder


class Question(BaseModel):
    users: int
    k: int


def peer_app() -> FastAPI:
    app, model, plays = FastAPI(), AlternatingLeastSquares(64), load_npz("plays.npz")
    with np.load("factors.npz") as factors:
        model.user_factors, model.item_factors = factors["user_factors"], factors["item_factors"]

    @app.post("/recommend")
    def recommend(question: Question) -> dict:
        items, scores = model.recommend(question.users, plays[question.users], question.k)
        return {"items": items.tolist(), "scores": scores.tolist()}

    return app


@contextmanager
def running(arguments: list[str], folder: Path, workers: int) -> Iterator[tuple[psutil.Process, int]]:
    """The server's process and its port, once every worker is ready."""
    command = [sys.executable, "-m", *arguments, "--port", "0", "--workers", str(workers)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    environment["OPENBLAS_NUM_THREADS"] = "1"  # as implicit asks
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while log.count("startup complete") < workers or not (port := re.search(r"http://[\d.]+:(\d+)", log)):
                if not (line := process.stderr.readline()):
                    sys.exit(log)
                log += line
            yield psutil.Process(process.pid), int(port[1])
        finally:
            process.terminate()


async def client(port: int, users: int, seconds: float, seed: int) -> list[float]:
    """Each request's time. It speaks HTTP by hand, since a client library would use more CPU than a server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = "POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n"
    times, end, draws = [], perf_counter() + seconds, random.Random(seed)
    while (start := perf_counter()) < end:
        body = json.dumps({"users": draws.randrange(users), "k": 10})
        writer.write((head.format(len(body)) + body).encode())
        answer = await reader.readuntil(b"\r\n\r\n")
        assert answer.startswith(b"HTTP/1.1 200"), answer
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", answer)[1]))
        times.append(perf_counter() - start)
    writer.close()
    return times


async def load(port: int, users: int, seconds: float) -> np.ndarray:
    return np.concatenate(await asyncio.gather(*(client(port, users, seconds, seed) for seed in range(CLIENTS))))


def report(name: str, server: psutil.Process, port: int, users: int, seconds: float) -> None:
    """Memory is the proportional set size of all the server's processes, which counts a shared page once."""
    processes = [server, *server.children()]
    asyncio.run(load(port, users, seconds / 10))  # warms up
    before = sum(sum(each.cpu_times()[:2]) for each in processes)
    times = asyncio.run(load(port, users, seconds))
    cpu = (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / len(times)
    areas = [area for each in processes for area in each.memory_maps()]
    total, mapped = sum(area.pss for area in areas), sum(area.pss for area in areas if ".safetensors" in area.path)
    median, p99 = 1000 * np.percentile(times, [50, 99])
    print(
        f"{name:<22}{len(times) / seconds:7,.0f} requests/s, median {median:.1f} ms, p99 {p99:.1f} ms, "
        f"{1000 * cpu:.2f} ms of CPU each, {total / 1e6:,.0f} MB"
        + f", {(total - mapped) / 1e6:,.0f} beyond the model"
        * bool(mapped),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=360_000)
    parser.add_argument("--events", type=int, default=27_000_000)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--only", choices=["penchant", "implicit"])
    options = parser.parse_args()
    folder = prepared(options.users, options.events)
    servers = {
        "penchant": ["penchant", "serve", "."],
        "implicit": ["uvicorn", "benchmarks.serving_load:peer_app", "--factory", "--no-access-log"],
    }
    print(f"{options.users:,} users, {ITEMS:,} items, 64 factors, k=10, {CLIENTS} clients")
    for workers in (1, 2):
        for name in [options.only] if options.only else servers:
            with running(servers[name], folder, workers) as (server, port):
                report(f"{name}, workers={workers}", server, port, options.users, options.seconds)


if __name__ == "__main__":
    main()
