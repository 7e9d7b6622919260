"""Default settings beside implicit's on real data: python -m benchmarks.ranking_accuracy FOLDER

FOLDER holds gowalla/train.txt and test.txt, lastfm-2k/user_artists.dat and ml-latest-small/ratings.csv.
Gowalla has its own test file; from the others a random 20% is held out.
"""

import sys
from pathlib import Path
from time import perf_counter

import implicit
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

import penchant
from benchmarks import peers


def adjacency(path: Path) -> pd.DataFrame:
    lines = [list(map(int, line.split())) for line in path.read_text().splitlines()]
    return pd.DataFrame([(user, item, 1) for user, *items in lines for item in items])


def matrices(frame: pd.DataFrame, held_out: np.ndarray) -> list[csr_matrix]:
    users, items = (pd.factorize(frame.iloc[:, column])[0] for column in (0, 1))
    values, shape = frame.iloc[:, 2].to_numpy(np.float32), (users.max() + 1, items.max() + 1)
    return [csr_matrix((values[part], (users[part], items[part])), shape) for part in (~held_out, held_out)]


def main(folder: Path) -> None:
    train, test = (adjacency(folder / "gowalla" / name) for name in ("train.txt", "test.txt"))
    sets = {"gowalla": matrices(pd.concat([train, test]), np.arange(len(train) + len(test)) >= len(train))}
    for name, separator in (("lastfm-2k/user_artists.dat", "\t"), ("ml-latest-small/ratings.csv", ",")):
        frame = pd.read_csv(folder / name, sep=separator)
        sets[name.split("/")[0]] = matrices(frame, np.random.default_rng(0).random(len(frame)) < 0.2)

    for name, (train, test) in sets.items():
        print(name)
        for model in ("popular", "ials", "bpr", "implicit als", "implicit bpr"):
            start = perf_counter()
            if model.startswith("implicit"):
                kind = (
                    implicit.als.AlternatingLeastSquares if "als" in model else implicit.bpr.BayesianPersonalizedRanking
                )
                peer = kind(random_state=0)
                peer.fit(train, show_progress=False)
                factors = peer.user_factors, peer.item_factors
            else:
                factors = [table.detach().numpy() for table in penchant.fit(model, train).model.vectors()[:2]]
            seconds, recall = perf_counter() - start, peers.recall(factors, train, test, k=20, users=train.shape[0])
            print(f"  {model:<13} recall@20 {recall:.4f}  {seconds:5.1f} s", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
