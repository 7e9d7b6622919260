"""The committed experiments, over seeds: python -m benchmarks.records FOLDER SEEDS [EXPERIMENT ...]

FOLDER holds train.txt and test.txt in gowalla/ and in yelp2018/, beauty/sequences.txt, and ml-100k/u1.base, u1.test
and an item table, u.item or RecBole's. Seconds are the whole command's.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import pandas as pd

EXPERIMENTS = [f"gowalla_{name}" for name in ("ials", "bpr", "softmax", "ensemble")]
EXPERIMENTS += ["movielens_bayes", "movielens_ensemble", "yelp_ensemble", "beauty_sasrec"]


def files(folder: Path, experiment: str) -> dict[str, Path]:
    if experiment.startswith(("gowalla", "yelp")):
        name = "gowalla" if experiment.startswith("gowalla") else "yelp2018"
        return {"path": folder / name / "train.txt", "test_path": folder / name / "test.txt"}
    if experiment.startswith("beauty"):
        return {"path": folder / "beauty/sequences.txt"}
    side = {"items": next(folder.glob("ml-100k/*.item"))} if experiment.endswith("ensemble") else {}
    return {"path": folder / "ml-100k/u1.base", "test_path": folder / "ml-100k/u1.test", **side}


def run(folder: Path, experiment: str, seed: int) -> dict[str, float]:
    data, start = [f"data.{key}={path}" for key, path in files(folder, experiment).items()], perf_counter()
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "penchant", "train", f"experiment={experiment}", f"seed={seed}", f"out={out}"]
        subprocess.run([*command, *data], check=True, stdout=sys.stderr)
        metrics = json.loads(Path(out, "metrics.json").read_text())
    names = [name for name in ("recall@20", "ndcg@20", "ndcg@10", "rmse") if name in metrics["test"]]
    blends = {title: parts["test"] for title, parts in metrics.get("blends", {}).items() if "test" in parts}
    figures = {
        f"{title} {name}": each[name] for title, each in ({"": metrics["test"]} | blends).items() for name in names
    }
    return figures | {"seconds": perf_counter() - start}


if __name__ == "__main__":
    for name in sys.argv[3:] or EXPERIMENTS:
        table = pd.DataFrame([run(Path(sys.argv[1]), name, seed) for seed in range(int(sys.argv[2]))])
        print(name, table.agg(["mean", "min", "max"]).T.round(4), sep="\n", flush=True)
