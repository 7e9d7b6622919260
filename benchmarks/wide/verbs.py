"""Each verb, through Python and through the command line. Both sides have the same trained factors."""

import subprocess
import sys
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import implicit
import implicit.evaluation
import numpy as np
import pandas as pd
import surprise
from scipy.sparse import csr_matrix, save_npz

import penchant
from benchmarks import peers
from benchmarks.common import CACHE
from benchmarks.rating_speed import surprise_fit
from benchmarks.wide.fits import Calls, Row
from benchmarks.wide.inputs import MAKERS, given

PEER_SCRIPT = """
import implicit, numpy as np, pandas as pd, scipy.sparse
als = implicit.cpu.als.AlternatingLeastSquares
def trained(): return als.load("peer.npz"), scipy.sparse.load_npz("plays.npz")
def read(name):
    rows = pd.read_csv(name, engine="pyarrow")
    return scipy.sparse.csr_matrix((rows.plays.astype("float32"), (rows.user, rows["item"])))
"""
COMMANDS = {
    "train": (
        "train data.path=plays.csv epochs=10 data.split=none out=run overwrite=true",
        "model = als(64, iterations=10); model.fit(read('plays.csv'), False); model.save('run.npz')",
    ),
    "recommend one": ("recommend model --user 7", "model, plays = trained(); print(model.recommend(7, plays[7]))"),
    "recommend all": (
        "recommend model --all --output lists.parquet",
        "model, plays = trained(); items, scores = model.recommend(np.arange(plays.shape[0]), plays);"
        "pd.DataFrame({'item': items.ravel(), 'score': scores.ravel()}).to_parquet('lists.parquet')",
    ),
    "predict": (
        "predict model few.csv --output scores.csv",
        "model, _ = trained(); rows = pd.read_csv('few.csv');"
        "rows.assign(score=(model.user_factors[rows.user] * model.item_factors[rows['item']]).sum(1)).to_csv('s.csv')",
    ),
    "similar": ("similar model --item 7", "print(trained()[0].similar_items(7))"),
    "explain": ("explain model --user 7 --item 7", "model, plays = trained(); print(model.explain(7, plays, 7)[1])"),
    "evaluate": ("evaluate model few.csv", None),
    "update": ("update model few.csv --output changed", None),
    "forget": ("forget model --user 7 --output changed", None),
    "export": ("export model --output vectors", None),
    "inspect": ("inspect model", None),
}


@cache
def trained(name: str) -> tuple[Any, Any]:
    ours = penchant.fit("ials", given(name).matrix, epochs=4)
    theirs = implicit.als.AlternatingLeastSquares(64, use_gpu=False)
    theirs.user_factors, theirs.item_factors = peers.factors_of(ours)
    return ours, theirs


def lists(name: str, k: int) -> Calls:
    (ours, theirs), plays = trained(name), given(name).matrix
    users = np.flatnonzero(plays.getnnz(1))[-(20_000 if k == 10 else 3000) :]
    return {
        "penchant": partial(ours.recommend, users, k),
        "implicit": partial(theirs.recommend, users, plays[users], min(k, plays.shape[1])),
    }


def neighbour_lists(name: str) -> Calls:
    plays, theirs = given(name).matrix.astype(float), implicit.nearest_neighbours.CosineRecommender(100)
    theirs.fit(plays, show_progress=False)
    users = np.arange(min(plays.shape[0], 5000))
    return {
        "penchant": partial(penchant.fit("itemknn", plays, epochs=1).recommend, users),
        "implicit": partial(theirs.recommend, users, plays[users]),
    }


def rating_lists(model: str) -> Calls:
    """Surprise has no top-k, so its users predict every item."""
    kinds = {
        "mf": surprise.SVD,
        "neighbors": lambda random_state: surprise.KNNBaseline(sim_options={"user_based": False}, verbose=False),
    }
    rows = given("small").ratings
    pairs = rows[["user"]].drop_duplicates()[:100].merge(rows[["item"]].drop_duplicates(), how="cross")
    predict = surprise_fit(kinds[model], rows)()
    return {
        "penchant": partial(penchant.fit(model, rows, epochs=5).recommend, pairs.user.unique()),
        "surprise": lambda: pairs.assign(score=predict(pairs)).sort_values("score").groupby("user").tail(10),
    }


def few_rows(name: str) -> pd.DataFrame:
    frame = given(name).frame[["user", "item", "plays"]].sample(frac=0.05, random_state=0)
    return frame.assign(item=frame["item"].to_numpy()[::-1])


def other_verbs(name: str) -> dict[str, tuple[Any, dict[str, Any]]]:
    (ours, theirs), plays, new, path = trained(name), given(name).matrix, few_rows(name), CACHE / "wide"
    ids = range(100)
    history = given(name).frame.query("user < 500")[["user", "item", "plays"]]
    pairs = new[["user", "item"]]
    more = csr_matrix((new.plays.astype(np.float32), (new.user, new["item"])), plays.shape)
    path.mkdir(parents=True, exist_ok=True)
    ours.save(path), theirs.save(path / "peer.npz")

    def refit_one_epoch() -> None:
        model = implicit.als.AlternatingLeastSquares(64, iterations=1, use_gpu=False)
        model.user_factors, model.item_factors = theirs.user_factors.copy(), theirs.item_factors.copy()
        model.fit(plays + more, show_progress=False)

    tables = theirs.user_factors, theirs.item_factors
    return {
        "recommend, 100 single users": (
            lambda: list(map(ours.recommend, ids)),
            {"implicit": lambda: [theirs.recommend(n, plays[n]) for n in ids]},
        ),
        "recommend, 500 histories": (
            lambda: ours.recommend(history=history),
            {"implicit": lambda: theirs.recommend(np.arange(500), plays[:500], recalculate_user=True)},
        ),
        "predict": (
            lambda: ours.predict(pairs),
            {"(numpy)": lambda: (tables[0][new.user] * tables[1][new["item"]]).sum(1)},
        ),
        "similar, 100 items": (
            lambda: list(map(ours.similar, ids)),
            {"implicit": lambda: list(map(theirs.similar_items, ids))},
        ),
        "explain, 100 pairs": (
            lambda: [ours.explain(n, n) for n in ids],
            {"implicit": lambda: [theirs.explain(n, plays, n) for n in ids]},
        ),
        "evaluate": (
            lambda: ours.evaluate(new),
            {"implicit": lambda: implicit.evaluation.ranking_metrics_at_k(theirs, plays, more, 20, False, 2)},
        ),
        "update": (lambda: ours.update(new), {"implicit": refit_one_epoch}),
        "forget": (lambda: ours.forget(7), {"(numpy)": lambda: (np.delete(tables[0], 7, 0), plays[1:])}),
        "save": (lambda: ours.save(path), {"implicit": lambda: theirs.save(path / "peer.npz")}),
        "load": (lambda: penchant.load(path), {"implicit": lambda: type(theirs).load(path / "peer.npz")}),
        "export": (lambda: ours.export(path), {"(numpy)": lambda: np.savez(path / "tables", *tables)}),
    }


VERBS = ["recommend, 100 single users", "recommend, 500 histories", "similar, 100 items", "explain, 100 pairs"]
VERBS += ["predict", "evaluate", "update", "forget", "save", "load", "export"]


def verb(title: str, name: str) -> Calls:
    ours, theirs = other_verbs(name)[title]
    return {"penchant": ours} | theirs


@cache
def workspace(name: str) -> Any:
    (folder := CACHE / f"wide-{name}").mkdir(parents=True, exist_ok=True)
    (ours, theirs), data = trained(name), given(name)
    ours.save(folder / "model"), theirs.save(folder / "peer.npz"), save_npz(folder / "plays.npz", data.matrix, False)
    data.frame[["user", "item", "plays"]].to_csv(folder / "plays.csv", index=False)
    few_rows(name).to_csv(folder / "few.csv", index=False)
    return folder


def command(title: str, name: str) -> Calls:
    (arguments, script), folder = COMMANDS[title], workspace(name)
    run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)

    def ours() -> None:
        (folder / "changed").unlink(missing_ok=True)
        run([sys.executable, "-m", "penchant", *arguments.split()])

    other = (
        {"implicit": [sys.executable, "-c", PEER_SCRIPT + script]}
        if script
        else {"(import lightning)": [sys.executable, "-c", "import lightning"]}
    )
    return {"penchant": ours} | {side: partial(run, line) for side, line in other.items()}


def rows() -> Iterator[Row]:
    yield from ((f"recommend, {name}", partial(lists, name, 10)) for name in MAKERS)
    yield from ((f"recommend by {model}, small", partial(rating_lists, model)) for model in ("mf", "neighbors"))
    for name in ("small", "large"):
        yield f"recommend, k of 1,000, {name}", partial(lists, name, 1000)
        yield f"recommend by itemknn, {name}", partial(neighbour_lists, name)
        yield from ((f"{title}, {name}", partial(verb, title, name)) for title in VERBS)
    yield from ((f"command {title}, large", partial(command, title, "large")) for title in COMMANDS)
