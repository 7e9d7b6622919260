"""Default settings beside Surprise's, and each term's worth: python -m benchmarks.rating_accuracy FOLDER

FOLDER holds ml-latest-small, movietweetings-100k, filmtrust and ml-100k as their makers publish them.
MovieLens 100K has its split u1; from the others a random 10% is held out.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import surprise

import penchant
from benchmarks.rating_speed import surprise_fit
from penchant.models.terms import Term

FILES = {
    "ml-latest-small": ("ratings.csv", ","),
    "movietweetings-100k": ("ratings.dat", "::"),
    "filmtrust": ("ratings.txt", " "),
}


def table(path: Path, separator: str) -> pd.DataFrame:
    frame = pd.read_csv(path, sep=separator, header=0 if separator == "," else None, engine="python")
    return frame.set_axis(["user", "item", "rating", "time"][: frame.shape[1]], axis=1)


def rmse(model: str, train: pd.DataFrame, test: pd.DataFrame, **settings: Any) -> float:
    """The epochs are chosen on a random part of the training rows."""
    return penchant.fit(model, train, test_path=test, split="random", **settings).metrics["test"]["rmse"]


def main(folder: Path) -> None:
    sets = {"ml-100k u1": [table(folder / "ml-100k" / name, "\t") for name in ("u1.base", "u1.test")]}
    for name, (file, separator) in FILES.items():
        frame = table(folder / name / file, separator)
        held_out = np.random.default_rng(0).random(len(frame)) < 0.1
        sets[name] = [frame[~held_out], frame[held_out]]

    for name, (train, test) in sets.items():
        errors = {model: rmse(model, train, test) for model in ("bias", "als", "cf", "mf", "svdpp", "svdfeature")}
        for kind in (surprise.SVD, surprise.SVDpp):
            errors[f"Surprise {kind.__name__}"] = np.sqrt(
                np.mean((surprise_fit(kind, train)()(test) - test.rating) ** 2)
            )
        print(name, *(f"{model} {error:.4f}" for model, error in errors.items()), sep="  ", flush=True)

    print("\nml-latest-small, each term added to mf")
    usable = [term for term in Term.registry if term not in ("user_features", "context")]
    for terms in [[], *([term] for term in usable), usable]:
        error = rmse("mf", *sets["ml-latest-small"], terms=terms, items=folder / "ml-latest-small/movies.csv")
        print(f"  {error:.4f}  {' '.join(terms)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
