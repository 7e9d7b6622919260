import json
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

import penchant
from penchant.cli import commands
from penchant.serving.recommender import Recommender

ROWS = pd.DataFrame({"user": ["007", "007", "=1+1", "=1+1", "-5", "-5"], "item": ["a", "@b", "@b", "c", "a", "c"]})


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    penchant.fit("ials", ROWS, factors=8, epochs=8).save("run/model.safetensors")
    Path("new.csv").write_text("user,item\nnew,a\n007,c\n")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["penchant", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            commands.main()
        return stop.value.code or capsys.readouterr().out

    return run


def test_each_verb_prints_its_result(run):
    assert run("recommend run --user 007").split()[5:8] == ["007", "1", "c"]
    assert run("recommend run --history new.csv --user new --deny c").split()[5:8] == ["new", "1", "@b"]
    assert "popular" in run("predict run new.csv")
    assert "@b" in run("similar run --item a")
    assert "remainder" in run("explain run --user 007 --item c")
    assert json.loads(run("evaluate run new.csv"))["recall@10"] == 1
    assert json.loads(run("inspect run"))["data"]["users"] == 3
    run("export run --output vectors")
    assert len(pd.read_parquet("vectors/items.parquet")) == 3


def test_batch_files_hold_exact_ids_but_csv_holds_no_formula(run):
    for suffix in ("parquet", "jsonl", "csv"):
        run(f"recommend run --all --output lists.{suffix}")
    expected = [["-5", "@b"], ["007", "c"], ["=1+1", "a"]]
    assert pd.read_parquet("lists.parquet")[["user", "item"]].to_numpy().tolist() == expected
    assert pd.read_json("lists.jsonl", lines=True, dtype=False)[["user", "item"]].to_numpy().tolist() == expected
    assert pd.read_csv("lists.csv", dtype=str)[["user", "item"]].to_numpy().tolist() == [
        ["-5", "'@b"],
        ["007", "c"],
        ["'=1+1", "a"],
    ]


def test_an_interrupted_batch_leaves_no_file(run, monkeypatch):
    def one_part_then_stop(self, *arguments, **keywords):
        yield pd.DataFrame({"rank": [1]})
        raise KeyboardInterrupt

    monkeypatch.setattr(Recommender, "recommend_in_batches", one_part_then_stop)
    assert run("recommend run --all --output out/lists.csv") == 130
    assert not list(Path("out").iterdir())


def test_update_and_forget_write_only_where_told(run):
    assert "--in-place" in run("update run new.csv")
    assert "exists" in run("forget run --user 007 --output new.csv")
    run("update run new.csv --output newer.safetensors")
    assert (len(penchant.load("run").users), len(penchant.load("newer.safetensors").users)) == (3, 4)
    Path("run/checkpoints").mkdir()
    Path("run/checkpoints/refit.ckpt").touch()
    assert run("forget run --user 007 --in-place") == f"Still holds their data: {Path('run/checkpoints/refit.ckpt')}\n"
    assert penchant.load("run").users.text.to_pylist() == ["-5", "=1+1"]
    assert "no user 007" in run("forget run --user 007 --in-place")


TITLES = pd.DataFrame({"item": ["a", "@b", "c", "d"], "title": ["Ash", "Twin", "Twin", "1984"]})


def test_a_title_names_an_item_but_a_number_is_only_an_id(caplog):
    model = penchant.fit("ials", ROWS, items=TITLES.replace("Ash", "1999"), epochs=2)
    assert model.recommend("007", allow=["1999"], exclude_seen=False).empty
    assert "none of the allowed items" in caplog.text
    model = penchant.fit("ials", ROWS, items=TITLES, epochs=2)
    assert model.recommend("007", deny=["Twin"], exclude_seen=False)["item"].tolist() == ["a"]
    assert model.similar("Ash").equals(model.similar("a"))
    with pytest.raises(penchant.InputError, match="2 items have the title Twin"):
        model.explain("007", "Twin")


def test_an_update_accounts_for_its_rows_and_takes_titles(caplog):
    model, more = penchant.fit("ials", ROWS, items=TITLES, epochs=2), {"user": ["007", "new"], "item": ["a", "d"]}
    with caplog.at_level("INFO", "penchant"):
        model.update(more)
    assert "Read 2 rows: 1 new user, 1 new item, 1 new pair, and 1 repeat merged. An item table" in caplog.text
    listed = model.update(more, items=TITLES.iloc[3:]).recommend("007", exclude_seen=False)
    assert dict(listed[["item", "title"]].to_numpy()) == dict(TITLES.to_numpy())


def test_an_update_refuses_a_rating_of_another_scale(five_films):
    model = penchant.fit("mf", five_films[0], factors=8, epochs=2)
    with pytest.raises(penchant.InputError, match=r"row 1 .*the rating 45 is far outside the model's 0 to 5"):
        model.update({"user": [1, 2], "item": ["film3", "film2"], "rating": [6, 45]})


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("train --model ials", "key=value"),
        ("train new.csv", "data.path=new.csv"),
        ("train data=new.csv", "data.path=new.csv"),
        ("train factors=8", "Did you mean model.factors?"),
        ("inspect .", "holds runs, such as run."),
    ],
)
def test_a_usual_slip_is_answered_with_its_remedy(run, line, remedy):
    assert remedy in run(line)
