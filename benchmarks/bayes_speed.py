"""A Gibbs sweep beside myFM's, on the same features and rank: python -m benchmarks.bayes_speed FOLDER

FOLDER holds ml-100k/u1.base and u1.test. myFM gets its relation blocks, which are its fast path.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import myfm
import numpy as np
import pandas as pd
from scipy import sparse

import penchant
from benchmarks.common import print_race, side_by_side

SWEEPS = 50


def myfm_fit(train: pd.DataFrame, rank: int, implicit: bool, sweeps: int = SWEEPS) -> Callable[[pd.DataFrame], Any]:
    rated = sparse.csr_matrix((np.ones(len(train)), (train.user, train["item"])))
    sides = []
    for sets in (rated, rated.T.tocsr()):
        scaled = sparse.diags(sets.getnnz(1).clip(min=1) ** -0.5) @ sets
        sides.append([sparse.eye(sets.shape[0]), *[scaled] * implicit])

    def blocks(rows: pd.DataFrame) -> list[Any]:
        pairs = zip((rows.user, rows["item"]), sides, strict=True)
        return [myfm.RelationBlock(ids.to_numpy(), sparse.hstack(parts, "csr")) for ids, parts in pairs]

    model, groups = myfm.MyFMRegressor(rank), [part.shape[1] for parts in sides for part in parts]
    model.fit(
        None,
        train.rating.to_numpy(np.float64),
        blocks(train),
        n_iter=sweeps,
        n_kept_samples=max(sweeps * 85 // 100, 1),
        group_shapes=groups,
        callback=lambda *_: (False, None),
    )
    return lambda rows: model.predict(None, blocks(rows))


def penchant_fit(train: pd.DataFrame, rank: int, implicit: bool, sweeps: int = SWEEPS) -> Callable[[pd.DataFrame], Any]:
    model = penchant.fit("bayes", train, factors=rank, terms=["implicit"] * implicit, epochs=sweeps)
    return lambda rows: model.predict(rows).score


def main(folder: Path) -> None:
    names = ["user", "item", "rating"]
    train, test = (
        pd.read_csv(folder / "ml-100k" / name, sep="\t", names=names, usecols=range(3))
        for name in ("u1.base", "u1.test")
    )
    penchant_fit(train, 4, True, 1)
    for rank in (10, 32):
        for implicit in (False, True):
            fits = {
                name: partial(fit, train, rank, implicit)
                for name, fit in (("penchant", penchant_fit), ("myfm", myfm_fit))
            }
            title = f"{SWEEPS} sweeps, rank {rank}, {'both implicit terms' if implicit else 'ids alone'}"
            print_race(
                title,
                side_by_side(fits, 3),
                lambda predict: f"rmse {((predict(test) - test.rating) ** 2).mean() ** 0.5:.4f}",
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
