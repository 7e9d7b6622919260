"""`ease` beside SANSA: python -m benchmarks.ease FOLDER --sansa PYTHON

FOLDER holds train.txt and test.txt, as Gowalla and Yelp2018 do. PYTHON is an interpreter that can import sansa.
Seconds are those of the fit, with kernels compiled. `ease` has its defaults, and SANSA each of the given settings.
"""

import argparse
import subprocess
import tempfile
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.sparse import csr_matrix, save_npz

import penchant
from benchmarks.common import peak_gigabytes

K = 20


def matrices(folder: Path) -> list[csr_matrix]:
    parts = []
    for name in ("train.txt", "test.txt"):
        lines = (map(int, line.split()) for line in (folder / name).read_text().splitlines())
        parts.append(np.array([(user, item) for user, *items in lines for item in items], np.int32))
    shape = np.vstack(parts).max(0) + 1
    return [csr_matrix((np.ones(len(pairs), np.float32), tuple(pairs.T)), tuple(shape)) for pairs in parts]


def ndcg(lists: np.ndarray, test: csr_matrix) -> float:
    users, gains = np.flatnonzero(test.getnnz(1)), 1 / np.log2(np.arange(K) + 2)
    hits = np.asarray(test[users.repeat(K), lists[users].ravel()]).reshape(-1, K)
    return float(np.mean(hits @ gains / gains.cumsum()[test.getnnz(1)[users].clip(max=K) - 1]))


def ours(train: csr_matrix) -> tuple[float, np.ndarray]:
    penchant.fit("ease", train[:500], epochs=1, block_size=100)
    start = perf_counter()
    model = penchant.fit("ease", train, epochs=1)
    seconds = perf_counter() - start
    return seconds, model.recommend(list(range(train.shape[0])), k=K)["item"].to_numpy().reshape(-1, K)


def sansa(train: csr_matrix, python: str, l2: float, density: float) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        save_npz(matrix := f"{folder}/train.npz", train)
        script, lists = Path(__file__).with_name("sansa_peer.py"), f"{folder}/lists.npy"
        seconds = subprocess.check_output([python, script, matrix, lists, str(l2), str(density)], text=True)
        return float(seconds), np.load(lists)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sansa", required=True)
    parser.add_argument("--l2", type=float, nargs="+", default=[0.2, 2, 20])
    parser.add_argument("--density", type=float, nargs="+", default=[5e-4])
    arguments = parser.parse_args()
    train, test = matrices(arguments.folder)
    our_seconds, lists = ours(train)
    print(f"ease   NDCG@{K} {ndcg(lists, test):.4f} {our_seconds:6.1f} s, {peak_gigabytes():.1f} GB", flush=True)
    for l2, density in product(arguments.l2, arguments.density):
        seconds, lists = sansa(train, arguments.sansa, l2, density)
        settings = f"{seconds / our_seconds:.1f}x, at l2={l2:g} and density={density:g}"
        print(f"SANSA  NDCG@{K} {ndcg(lists, test):.4f} {seconds:6.1f} s, {settings}", flush=True)
