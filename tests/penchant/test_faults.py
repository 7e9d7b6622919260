"""Runs that are stopped, killed or out of room. Each is a forked child, which need not import again."""

import multiprocessing
import os
import random
import resource
import signal
import sys
import time
from pathlib import Path

import pytest

import penchant
from penchant.cli import train
from penchant.models import Model
from penchant.training import checkpoints
from tests.support import same_weights

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def start(tmp_path, monkeypatch, ratings):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    ratings.to_csv("ratings.csv", index=False)

    def start(*arguments, before=lambda: None):
        def child():
            before()
            train.main([*arguments, "data.path=ratings.csv", "threads=1"])

        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        return process

    return start


def ended(process):
    process.join(120)
    return process.exitcode


@pytest.mark.parametrize(
    ("name", "stop"), [("bpr", signal.SIGINT), ("softmax", signal.SIGTERM), ("bayes", signal.SIGTERM)]
)
def test_a_signal_leaves_a_checkpoint_and_says_how_to_go_on(start, name, stop, capfd, monkeypatch):
    def signal_in_epoch_5():
        step = Model.on_train_epoch_start
        Model.on_train_epoch_start = lambda model: (
            step(model) or (model.current_epoch == 5 and os.kill(os.getpid(), stop))
        )

    monkeypatch.setattr("penchant.training.tensorboard.show", lambda *_: None)
    settings = f"model={name}", "model.factors=8", "epochs=9", "data.split=none"
    assert ended(start(*settings, "out=a run", before=signal_in_epoch_5)) == 128 + stop
    assert "'out=a run' resume=true" in capfd.readouterr().err
    assert Path("a run/checkpoints/train.ckpt").exists()
    assert ended(start(*settings, "out=a run", "resume=true")) == ended(start(*settings, "out=whole")) == 0
    assert same_weights(penchant.load("a run"), penchant.load("whole"))


def epochs_begun():
    return Path("epochs").stat().st_size


def count_epochs():
    """Each epoch that begins adds a byte to a file, which outlives a kill."""

    def on_train_epoch_start(model):
        with Path("epochs").open("a") as file:
            file.write(".")
        usual(model)

    usual, Model.on_train_epoch_start = Model.on_train_epoch_start, on_train_epoch_start


ENSEMBLE = "model=ensemble model.members=[{model:ials,factors:8},{model:bpr,factors:8},itemknn] model.trees=5 epochs=10"


@pytest.mark.parametrize("settings", ["model=bpr model.factors=8 trainer.max_epochs=40", ENSEMBLE])
def test_kills_at_random_moments_change_nothing_and_lose_an_epoch_at_most(start, settings, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr("penchant.training.tensorboard.show", lambda *_: None)
    assert ended(start(*settings.split(), "out=whole", before=count_epochs)) == 0
    needed, draws, kills = epochs_begun(), random.Random(0), 4
    Path("epochs").write_text("")
    for kill in range(kills):
        process = start(*settings.split(), "out=killed", "resume=true", before=count_epochs)
        while epochs_begun() < needed * (kill + 1) / (kills + 1) and process.is_alive():
            time.sleep(0.002)
        time.sleep(draws.uniform(0, 0.01))
        process.kill()
        assert ended(process) == -signal.SIGKILL
    assert ended(start(*settings.split(), "out=killed", "resume=true", before=count_epochs)) == 0
    assert needed <= epochs_begun() <= needed + kills
    killed, whole = penchant.load("killed"), penchant.load("whole")
    assert same_weights(killed, whole)
    assert killed.recommend(k=3).equals(whole.recommend(k=3))
    assert not list(Path("killed").rglob(".*"))


@pytest.mark.parametrize("room", [10_000, 100_000])
def test_a_full_disk_is_reported_and_spares_the_earlier_model(start, room, capfd):
    """A limit on the size of a file fails a write as a full disk does: the checkpoint's, or only the model's."""
    assert ended(start("model=ials", "model.factors=8", "epochs=1", "out=run")) == 0
    earlier, full = penchant.load("run"), lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    assert ended(start("model=ials", "model.factors=8", "epochs=2", "out=run", "overwrite=true", before=full)) == 1
    errors = capfd.readouterr().err
    assert "cannot be written" in errors and "Traceback" not in errors
    assert same_weights(penchant.load("run"), earlier)


def test_an_unwritable_out_is_reported_before_training(start, capfd):
    assert ended(start("out=ratings.csv/run")) == 1
    errors = capfd.readouterr().err
    assert "cannot be written" in errors and "epoch" not in errors
