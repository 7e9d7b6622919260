"""Each paper's preset beside its model's defaults: python -m benchmarks.papers FOLDER SEEDS [EXPERIMENT ...]

FOLDER holds the data sets named below. The figures are from a random test tenth, after stopping on another tenth.
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

from penchant.cli.train import main

PLAYS, RATINGS = "lastfm-2k/user_artists.dat", "ml-latest-small/ratings.csv"
PRESETS = {
    "hu2008": ("ials", PLAYS),
    "rendle2009": ("bpr", PLAYS),
    "koren2008": ("svdpp", RATINGS),
    "zheng2012": ("svdfeature", RATINGS),
}


def run(*arguments: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        main([*arguments, "data.split=random", "refit=false", "logger=csv", f"out={out}"])
        metrics = json.loads(Path(out, "metrics.json").read_text())
    figures = {name: metrics["test"][name] for name in ("ndcg@10", "auc", "rmse") if name in metrics["test"]}
    return figures | {"epochs": metrics["epochs"]}


if __name__ == "__main__":
    commands = {}
    for experiment in sys.argv[3:] or PRESETS:
        model, file = PRESETS[experiment]
        for choice in (f"experiment={experiment}", f"model={model}"):
            commands[choice] = [choice, f"data.path={Path(sys.argv[1], file)}"]
    seeds = range(int(sys.argv[2]))
    table = pd.DataFrame(
        [{"run": name} | run(*each, f"seed={seed}") for name, each in commands.items() for seed in seeds]
    )
    print(table.groupby("run", sort=False).agg(["mean", "min", "max"]).round(4).to_string())
