"""What `train.py` builds from its config: loggers, callbacks, the trainer, and a run that repeats."""

import json
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from lightning.pytorch.utilities import rank_zero_only

import penchant
from penchant.cli.train import main
from tests.support import same_weights

STOCK = "lightning.pytorch.callbacks"


@pytest.fixture
def train(tmp_path, monkeypatch, ratings):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    ratings.to_csv("${odd}.csv", index=False)

    def train(*arguments, out="run"):
        main(["model.factors=8", "logger=csv", *arguments, "data.path=${odd}.csv", f"out={out}"])
        return json.loads(Path(out, "metrics.json").read_text())

    return train


def test_a_run_repeats_from_its_config(train):
    train("model=bpr", "seed=3", "eval.k=[5]")
    main(["--config-dir", "run", "--config-name", "config", "out=again"])
    first, again = penchant.load("run"), penchant.load("again")
    assert same_weights(first, again) and first.metrics["test"] == again.metrics["test"]
    assert again.metrics["model"] == "bpr" and Path("again/csv/refit/metrics.csv").exists()
    assert not Path("outputs").exists()


def test_mlflow_gets_curves_settings_and_results(train):
    metrics = train("logger=mlflow", "epochs=2")
    client = mlflow.MlflowClient("sqlite:///run/mlflow.db")
    runs = {
        run.info.run_name: run for run in client.search_runs(client.get_experiment_by_name("penchant").experiment_id)
    }
    assert runs.keys() == {"ials train", "ials refit"}
    logged = runs["ials train"].data
    assert logged.metrics["whole_run/test/ndcg_at_10"] == pytest.approx(metrics["test"]["ndcg@10"])
    assert "val/ndcg_at_10" in logged.metrics and logged.params["factors"] == "8"


def test_max_epochs_is_a_ceiling_for_the_refit_too(train):
    free, bounded = train("model=mf"), train("model=mf", "trainer.max_epochs=400", out="bounded")
    assert bounded["epochs"] == free["epochs"] and same_weights(penchant.load("run"), penchant.load("bounded"))
    assert train("model=mf", "trainer.max_epochs=3", "epochs=9", out="short")["epochs"] == 3


def test_more_callbacks_leave_early_stopping_in_place(train):
    best = f"+trainer.callbacks=[{{_target_:{STOCK}.ModelCheckpoint,monitor:'val/ndcg@10',mode:max,dirpath:best}}]"
    assert train(best, out="watched")["epochs"] == train()["epochs"]
    assert pd.read_csv("watched/csv/train/metrics.csv")["train/loss"].count() < 60
    [path] = Path("best").glob("*.ckpt")
    assert len(penchant.Recommender.from_model(penchant.models.ImplicitALS.load_from_checkpoint(path)).recommend("ann"))


def test_the_monitor_picks_the_epoch(train):
    metrics = train("model=bpr", "eval.monitor=auc", "eval.k=3", "trainer.max_epochs=40")
    curve = pd.read_csv("run/csv/train/metrics.csv").dropna(subset="val/auc")
    assert metrics["epochs"] == curve.step[curve["val/auc"].idxmax()]
    assert "ndcg@3" in metrics["test"] and "ndcg@10" not in metrics["test"]


def test_a_slurm_rank_in_an_ordinary_run_changes_nothing(train, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setattr(rank_zero_only, "rank", 1)  # as Lightning reads it on import
    train("logger=tensorboard", "epochs=1")
    assert list(Path("run/tensorboard/train").glob("events.*"))


def test_a_truncated_checkpoint_is_one_message(train):
    train("epochs=1")
    checkpoint = Path("run/checkpoints/train.ckpt")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    with pytest.raises(SystemExit, match=r"train\.ckpt is damaged"):
        train("epochs=1", "resume=true")


def test_an_error_in_a_users_model_keeps_its_traceback(train, monkeypatch):
    Path("faulty.py").write_text(
        "import penchant\nclass Faulty(penchant.models.BPR):\n    def build(self):\n        open('no such file')\n"
    )
    monkeypatch.syspath_prepend(".")
    with pytest.raises(FileNotFoundError):
        train("model=bpr", "model._target_=faulty.Faulty")
