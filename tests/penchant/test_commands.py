import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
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
    assert "refit.ckpt" in run("forget run --user 007 --output smaller.safetensors")
    assert run("forget run --user 007 --user nobody --in-place") == ""
    assert not list(Path("run/checkpoints").iterdir())
    assert penchant.load("run").users.text.to_pylist() == ["-5", "=1+1"]
    assert "no user 007" in run("forget run --user 007 --in-place")


TITLES = pd.DataFrame({"item": ["a", "@b", "c", "d"], "title": ["Ash", "Twin", "Twin", "1984"]})


def test_a_title_names_an_item_but_a_number_is_only_an_id():
    model = penchant.fit("ials", ROWS, items=TITLES.replace("Ash", "1999"), epochs=2)
    with pytest.raises(penchant.InputError, match="none of the items in allow"):
        model.recommend("007", allow=["1999"])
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


def test_rules_are_read_from_options(run):
    Path("stock.csv").write_text("item,price,brand\na,5,x\n@b,30,x\nc,7,y\n")
    line = "recommend run --user stranger --items stock.csv --output lists.jsonl"
    for rules, expected in {
        "--where 'price <= 7' --where brand!=y": {"a"},
        "--where brand=x --where brand=y --where price>5": {"@b", "c"},
        "--max-per brand=1 --deny a --diversity 0.1": {"@b", "c"},
    }.items():
        assert run(f"{line} {rules}") == ""
        assert set(pd.read_json("lists.jsonl", lines=True)["item"]) == expected
    assert "is not a test" in run(f"{line} --where price")
    assert run("audience run --item c").split()[3:5] == ["007", "1"]
    assert json.loads(run("evaluate run new.csv --deny c"))["recall@10"] == 0


def test_a_filter_that_matches_nothing_leaves_the_last_output(run):
    Path("lists.csv").write_text("yesterday")
    assert "none of the items in allow" in run("recommend run --all --allow nothing --output lists.csv")
    assert Path("lists.csv").read_text() == "yesterday"


def test_a_repeated_or_empty_update_changes_nothing_and_says_so(run, caplog):
    run("update run new.csv --in-place")
    before = Path("run/model.safetensors").read_bytes()
    pd.read_csv("new.csv", dtype=str)[::-1].to_parquet("again.parquet")
    Path("quiet.csv").write_text("user,item\n")
    for rows, note in (("new.csv", "not counted again"), ("again.parquet", "not counted"), ("quiet.csv", "no rows")):
        caplog.clear()
        assert run(f"update run {rows} --in-place") == ""
        assert note in caplog.text and Path("run/model.safetensors").read_bytes() == before


def test_after_an_update_no_accuracy_is_claimed_for_the_new_model(run, listens):
    Path("run/metrics.json").touch()
    (model := penchant.fit("ials", listens, factors=8)).save("run")
    assert json.loads(Path("run/metrics.json").read_text())["test"] == model.metrics["test"]
    run("update run new.csv --in-place")
    for metrics in (json.loads(Path("run/metrics.json").read_text()), penchant.load("run").metrics):
        assert not {"test", "val", "baseline", "gain"} & set(metrics)
        assert metrics["original_model"]["test"] == model.metrics["test"]


def test_jobs_that_change_one_model_at_once_lose_nothing(run):
    Path("other.csv").write_text("user,item\nother,a\n")
    lines = ["update run new.csv", "update run other.csv", "forget run --user=-5"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda line: commands.app([*line.split(), "--in-place"], standalone_mode=False), lines))
    assert set(penchant.load("run").users.text.to_pylist()) == {"007", "=1+1", "new", "other"}


def test_in_python_a_change_is_not_saved_over_another_jobs(run):
    first, second = penchant.load("run"), penchant.load("run")
    (smaller := first.forget("007")).save("run")
    smaller.forget("-5").save("run")
    with pytest.raises(penchant.InputError, match="Another job has changed"):
        second.update("new.csv").save("run")
    assert len(penchant.load("run").users) == 1


def test_forget_deletes_old_events_and_drafts_that_name_users(run):
    files = {
        "tensorboard/train/events.old": "| user | items |",
        "tensorboard/train/events.new": "",
        ".partial-x/draft": "",
    }
    for name, text in files.items():
        Path("run", name).parent.mkdir(parents=True, exist_ok=True)
        Path("run", name).write_text(text)
    Path("current").symlink_to("run/model.safetensors")
    run("forget current --user 007 --item a --in-place")
    assert [name for name in files if Path("run", name).exists()] == ["tensorboard/train/events.new"]
    assert Path("current").is_symlink() and penchant.load("run").metrics["data"]["items"] == 2


def test_control_characters_do_not_reach_the_terminal(run):
    penchant.fit("ials", ROWS.replace("c", "c\x1b[2J\x9b"), epochs=1).save("run")
    assert r"c\u001b[2J\u009b" in run("recommend run --user 007")
    assert r"no item \u0007" in run("similar run --item \x07")


def test_a_quick_exit_keeps_the_status_and_loses_no_output(run, monkeypatch):
    def start(*arguments):
        return subprocess.run([sys.executable, "-m", "penchant", *arguments], text=True, capture_output=True)

    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    question = "similar", "run", "-k", "2", "--user"
    assert start(*question, "007").stdout.count("\n") == 3
    assert start(*question, "nobody").returncode == 1
    Path("noisy.py").write_text("log = open('log', 'w')\nlog.write('kept')")
    assert start("--plugin", "noisy", *question, "007").returncode == 0
    assert Path("log").read_text() == "kept"
