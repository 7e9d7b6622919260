"""Default settings beside tuned ones: python -m benchmarks.defaults FOLDER TRIALS [MODEL ...]

FOLDER holds the data sets named below. The same random draws from a model's search space are tried on each. The
best on validation is "tuned", and all figures are then from the test part, as a change from the tuned one. "Left
out" is the draw, or the default, that does best on the validation parts of the other sets.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import optuna

from penchant import InputError
from penchant.datamodules.data.holdout import split
from penchant.training.config import RunConfig
from penchant.training.pipeline import train
from penchant.training.search import suggested

RATINGS = {"ml-latest-small": "ratings.csv", "filmtrust": "ratings.txt", "movietweetings-100k": "ratings.dat"}
PLAYS = RATINGS | {"lastfm-2k": "user_artists.dat", "steam-200k": "steam-200k.csv"}


def figures(name: str, path: Path, draws: list[dict]) -> np.ndarray:
    """The validation and test metric of each draw of settings, as (draws, 2)."""
    data = {"path": path, "split": "random", "holdout": 0.15, "columns": {"value": 3 if "steam" in path.name else None}}
    dataset, found = RunConfig.from_keywords(name, data).dataset(), np.full((len(draws), 2), np.nan)
    for number, settings in enumerate(draws):
        try:
            metrics = train(
                RunConfig.from_keywords(name, data | settings, refit=False), dataset, split(dataset, 0)
            ).metrics
        except InputError:  # diverged
            continue
        found[number] = [next(iter(metrics[part].values())) for part in ("val", "test")]
    return found


def main(folder: Path, trials: int, names: list[str]) -> None:
    logging.disable(logging.WARNING)
    for name in names:
        run_config = RunConfig.from_keywords(name, {})
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        sets, sign = (PLAYS, 1) if run_config.model.feedback == "implicit" else (RATINGS, -1)
        space = {setting: values for setting, values in run_config.search.items() if values}
        draws = [{}, *(suggested(study.ask(), space) for _ in range(trials))]
        val, test = np.array([figures(name, folder / each / file, draws) for each, file in sets.items()]).transpose(
            2, 0, 1
        )
        tuned = np.nanargmax(sign * val, 1)
        val, test = (part / part[range(len(sets)), tuned][:, None] - 1 for part in (val, test))
        for row, each in enumerate(sets):
            left_out = np.nanargmax(sign * np.delete(val, row, 0).mean(0))
            print(
                f"{name:<11}{each:<20} default {test[row, 0]:+.1%}  left out {test[row, left_out]:+.1%}",
                draws[tuned[row]],
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or ["ials", "itemknn", "bpr", "als", "mf", "svdpp"])
