"""`penchant compare` and `penchant split`."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import penchant
from penchant.cli import commands
from penchant.cli.leaderboards import leaderboards


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, ratings):
    """A command on `rows.csv`. It returns what was printed."""
    monkeypatch.chdir(tmp_path)
    ratings.drop(columns="time").to_csv("rows.csv", index=False)

    def run(verb, *arguments, fails=None):
        data = [] if verb == "compare" or "data.path" in str(arguments) else ["data.path=rows.csv"]
        quick = ["refit=false", "logger=csv"] * (verb == "train")
        monkeypatch.setattr(sys, "argv", ["penchant", verb, *arguments, *data, *quick])
        capsys.readouterr()
        with pytest.raises(SystemExit, match=fails or "^0$"):
            commands.main()
        return capsys.readouterr().out

    return run


def figures(folder, part="test"):
    return json.loads(Path(folder, "metrics.json").read_text())[part]


def test_p_values_are_those_of_the_users_own_errors(run):
    """With one test rating for each user, the test is the plain paired t-test."""
    names, split = ["bias", "cf", "mf"], "data.holdout=1"
    for name in names:
        run("train", f"model={name}", "epochs=3", split, f"out=runs/{name}")
    run("split", "model=mf", split)
    test = pd.read_csv("splits/test.csv")
    errors = {
        name: (penchant.load(f"runs/{name}").predict(test[["user", "item"]]).score - test.value) for name in names
    }

    run("compare", "runs", "--metric", "rmse", "--output", "table.csv")
    table = pd.read_csv("table.csv")
    assert table["model"].tolist() == sorted(names, key=lambda name: figures(f"runs/{name}", "val")["rmse"])
    best, *others = table["model"]
    np.testing.assert_allclose(table["test"], [figures(f"runs/{name}")["rmse"] for name in table["model"]])
    expected = [ttest_rel(errors[best] ** 2, errors[name] ** 2).pvalue for name in others]
    np.testing.assert_allclose(table["p"][1:], expected, rtol=1e-2)
    assert (table["p_holm"][1:] >= table["p"][1:]).all()


def test_tables_for_a_paper_keep_text_as_text(run):
    Path("rows.csv").rename("50%_a|b.csv")
    for name, more in {"popular": [], "ials": ["-m", "seed=0,1", "epochs=3", "model.factors=8"]}.items():
        run("train", *more, f"model={name}", "data.path=50%_a|b.csv", "data.seed=5", f"out=runs/{name}")
    metrics = "--metric", "ndcg@10", "--metric", "recall@20"
    printed = run("compare", "runs", *metrics, "--output", "table.md", "--output", "table.tex")
    markdown, latex = Path("table.md").read_text(), Path("table.tex").read_text()
    assert "against ials, with Holm's correction for 2 comparisons" in printed
    assert r"50%\_a\|b.csv" in markdown and r"50\%\_a\textbar{}b.csv" in latex
    assert "| model | val ndcg@10 | test ndcg@10 | p | test recall@20 | p | seconds |" in markdown
    assert f"& {figures('runs/popular')['recall@20']:.4f} & \\textless{{}}0.001* &" in latex and r"$\pm$" in latex
    assert not Path("compare.png").exists()
    run("compare", "runs", "--metric", "ndcg@1", fails="Did you mean ndcg@10")
    run("compare", "runs", "--output", "table.doc", fails="must end in")


def test_runs_with_different_splits_are_never_ranked_together(run):
    run("train", "model=popular", "out=runs/a")
    run("train", "model=itemknn", "seed=1", "out=runs/b")
    run("compare", "runs", fails="different splits, so they cannot be ranked")
    run("train", "model=itemknn", "seed=1", "data.seed=0", "model.neighbors=20", "out=runs/c")
    assert "2 tables have different splits" in run("compare", "runs")
    assert (Path("compare.png")).read_bytes().startswith(b"\x89PNG")
    found = [
        [entry.runs[0].folder.name for entry in leaderboard.entries] for leaderboard in leaderboards([Path("runs")])
    ]
    assert found == [["c", "a"], ["b"]]


def test_folds_share_a_row(run):
    for name in ("popular", "itemknn"):
        run("train", "-m", f"model={name}", "data.fold=0,1", f"out=runs/{name}")
    first, second = (line.split() for line in run("compare", "runs").splitlines() if "runs/" in line)
    mean = np.mean([figures(f"runs/itemknn/{fold}", "val")["ndcg@10"] for fold in (0, 1)])
    assert first[:4] == ["1", "itemknn", f"{mean:.4f}", "±"]
    assert second[:2] == ["2", "popular"] and "<0.001*" in second


def test_the_parts_give_the_same_figures_as_the_split(run):
    run("split", "data.seed=3", "--parquet")
    parts = [pd.read_parquet(f"splits/{name}.parquet") for name in ("train", "val", "test")]
    pairs = pd.concat(parts)[["user", "item"]]
    assert not pairs.duplicated().any() and len(pairs) == len(pd.read_csv("rows.csv"))
    run("train", "model=itemknn", "data.seed=3", "out=whole")
    files = "data.path=splits/train.parquet", "data.val_path=splits/val.parquet", "data.test_path=splits/test.parquet"
    run("train", "model=itemknn", *files, "out=parts")
    for part in ("val", "test"):
        assert figures("parts", part)["ndcg@10"] == pytest.approx(figures("whole", part)["ndcg@10"], abs=1e-3)
    run("split", "--parquet", fails="overwrite=true")
    run("split", "--parquet", files[0], "overwrite=true", fails="one of the files to be split")
    run("split", "data.split=none", fails="Nothing is held out")


def test_users_who_are_held_out_whole_get_a_file_of_their_history(run):
    run("split", "data.split=users")
    train, test, history = (pd.read_csv(f"splits/{name}.csv") for name in ("train", "test", "test_history"))
    assert set(test.user) == set(history.user) and set(test.user).isdisjoint(train.user)
    run("split", "overwrite=true")
    assert sorted(path.name for path in Path("splits").iterdir()) == ["test.csv", "train.csv", "val.csv"]
