import json
import subprocess
import sys

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import penchant
from penchant.cli.train import main
from penchant.models import BPR
from penchant.training import checkpoints
from tests.support import same_weights


@pytest.fixture
def train(tmp_path, monkeypatch, listens):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    listens.to_csv("plays.csv", index=False)
    return lambda *arguments: main([*arguments, "data.path=plays.csv", "model.factors=8"])


def test_a_run_fills_its_folder(train, tmp_path, capsys, listens):
    train("model=bpr", "out=my run, ü=[1]")
    out = tmp_path / "my run, ü=[1]"
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["data"]["interactions"] == len(listens)
    assert f"{metrics['test']['ndcg@10']:.4f}" in capsys.readouterr().out
    assert penchant.load(out).metrics == metrics
    assert torch.load(out / "checkpoints/refit.ckpt", weights_only=True)["state_dict"].keys() == {
        "user_factors",
        "item_factors",
    }
    events = EventAccumulator(str(out / "tensorboard/train")).Reload()
    assert {"train/loss", "train/examples_per_second", "val/ndcg@10", "whole_run/test/auc"} <= set(
        events.Tags()["scalars"]
    )
    assert events.PluginTagToContent("hparams")


def test_a_grid_has_a_folder_for_each_trial(train, tmp_path):
    train("-m", "model=ials,bpr", "seed=0,1", "epochs=2", "out=grid")
    trials = [json.loads(path.read_text())["model"] for path in sorted(tmp_path.glob("grid/*/metrics.json"))]
    assert trials == ["ials", "ials", "bpr", "bpr"]


def test_an_experiment_sets_the_papers_settings(train):
    train("experiment=hu2008", "epochs=1", "out=run")
    settings = penchant.load("run").model.settings
    assert (settings.confidence, settings.alpha, settings.frequency_scaling) == ("linear", 40, 0)


def test_a_model_is_replaced_only_on_request_and_on_success(train):
    train("model=bpr", "epochs=2", "out=run")
    first = penchant.load("run")
    with pytest.raises(SystemExit, match="overwrite=true"):
        train("model=bpr", "out=run")
    with pytest.raises(SystemExit, match="diverged"):
        train("model=bpr", "out=run", "overwrite=true", "model.learning_rate=50")
    assert same_weights(penchant.load("run"), first)
    train("model=bpr", "epochs=3", "out=run", "overwrite=true")
    assert not same_weights(penchant.load("run"), first)


@pytest.mark.parametrize("stage", ["train", "refit"])
def test_a_resumed_run_ends_as_an_unbroken_one(train, monkeypatch, listens, stage):
    def interrupt(model):
        if model.current_epoch == 7 and (len(model.data) == len(listens)) == (stage == "refit"):
            raise KeyboardInterrupt
        start_epoch(model)

    start_epoch = BPR.on_train_epoch_start
    train("model=bpr", "out=whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(BPR, "on_train_epoch_start", interrupt)
        train("model=bpr", "out=broken")
    with pytest.raises(SystemExit, match="other data or settings"):
        train("model=bpr", "out=broken", "resume=true", "seed=1")
    train("model=bpr", "out=broken", "resume=true")
    whole, resumed = penchant.load("whole"), penchant.load("broken")
    assert same_weights(whole, resumed)
    assert whole.metrics["test"] == resumed.metrics["test"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("model=bqr", "Did you mean bpr"),
        ("epoch=3", "Did you mean epochs"),
        ("trainer.max_tim=3", "Did you mean max_time"),
        ("data.test_path=2024_01", "2024_01 does not exist"),
        ("seed=-1", "seed=-1"),
        ("bpr", "key=value"),
    ],
)
def test_a_mistake_is_one_message(train, argument, message):
    with pytest.raises(SystemExit, match=message):
        train(argument)


def test_help_imports_nothing_heavy():
    code = "import sys, penchant.cli.commands; print(*{'torch', 'lightning', 'pandas', 'hydra'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
