import json
import shlex
import sys

import pytest

from penchant.cli.leaderboards import leaderboards
from penchant.cli.train import main
from penchant.conf.defaults import CONF
from penchant.training import search
from penchant.training.config import RunConfig


@pytest.fixture
def train(tmp_path, monkeypatch, listens):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.setattr("penchant.training.tensorboard.show", lambda *_: None)
    listens.to_csv("my plays.csv", index=False)
    return lambda *arguments: main([*arguments, "data.path=my plays.csv", "model.factors=8"])


def scores(folder):
    return [json.loads(path.read_text())["val"]["ndcg@10"] for path in folder.rglob("metrics.json")]


def test_a_search_reads_once_survives_resumes_and_prints_its_best(train, tmp_path, monkeypatch, capsys):
    reads, trials, dataset, run = [], [], RunConfig.dataset, search.train

    def interrupted(run_config, *rest):
        trials.append(run_config.model.settings)
        if len(trials) == 4:
            raise KeyboardInterrupt
        return run(run_config, *rest)

    monkeypatch.setattr(RunConfig, "dataset", lambda run_config: reads.append(1) or dataset(run_config))
    monkeypatch.setattr(search, "train", interrupted)
    command = "-m", "sweep=optuna", "model=bpr", "sweep.trials=7", "epochs=6", "model.search.learning_rate.high=9000"
    with pytest.raises(SystemExit):
        train(*command, "out=tuned")
    with pytest.raises(SystemExit, match="resume=true"):
        train(*command, "out=tuned")
    train(*command, "out=tuned", "resume=true")
    printed = capsys.readouterr()
    assert (len(reads), len(trials)) == (3, 8)
    assert trials[0].learning_rate is None and {each.factors for each in trials} == {8}
    assert "diverged" in printed.err
    [best] = [shlex.split(line)[2:] for line in printed.out.splitlines() if line.startswith("penchant train")]
    main([*best, "out=best"])
    assert scores(tmp_path / "best") == [max(scores(tmp_path / "tuned"))]


def test_bad_trials_are_pruned(train, monkeypatch, capsys):
    monkeypatch.setattr(search, "STARTUP_TRIALS", 3)
    train("-m", "sweep=optuna", "model=ials", "sweep.trials=10", "epochs=8", "out=tuned")
    assert "pruned at epoch" in capsys.readouterr().err


@pytest.mark.parametrize("name", sorted(path.stem for path in (CONF / "model").glob("*.yaml")))
def test_the_ends_of_each_search_space_are_valid(name):
    space = RunConfig.from_keywords(name, {}).search
    ends = [
        (setting, each)
        for setting, values in space.items()
        if values
        for each in (values.values() if isinstance(values, dict) else values)
    ]
    assert ends or name in ("popular", "trending", "repeat")
    for setting, value in ends:
        assert getattr(RunConfig.from_keywords(name, {setting: value}).model.settings, setting) == value


def test_compare_prefers_the_tested_run_of_a_trial(train, tmp_path):
    train("-m", "sweep=optuna", "sweep.trials=1", "out=runs/a")
    train("out=runs/b")
    [leaderboard] = leaderboards([tmp_path / "runs"])
    assert [run.folder for entry in leaderboard.entries for run in entry.runs] == [tmp_path / "runs/b"]
