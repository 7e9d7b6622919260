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
            train.main([*arguments, "data.path=ratings.csv", "model.factors=8", "threads=1"])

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
    settings = f"model={name}", "epochs=9", "data.split=none"
    assert ended(start(*settings, "out=a run", before=signal_in_epoch_5)) == 128 + stop
    assert "'out=a run' resume=true" in capfd.readouterr().err
    assert Path("a run/checkpoints/train.ckpt").exists()
    assert ended(start(*settings, "out=a run", "resume=true")) == ended(start(*settings, "out=whole")) == 0
    assert same_weights(penchant.load("a run"), penchant.load("whole"))


def test_kills_at_random_moments_change_nothing(start, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS", 0.02)
    began = time.monotonic()
    assert ended(start("model=bpr", "out=whole")) == 0
    span, draws = time.monotonic() - began, random.Random(0)
    for _ in range(6):
        process = start("model=bpr", "out=killed", "resume=true")
        process.join(span * draws.uniform(0.1, 0.5))
        process.kill()
        assert ended(process) in (0, -signal.SIGKILL)
    assert ended(start("model=bpr", "out=killed", "resume=true")) == 0
    assert same_weights(penchant.load("killed"), penchant.load("whole"))
    assert not list(Path("killed").rglob(".*"))


@pytest.mark.parametrize("room", [10_000, 100_000])
def test_a_full_disk_is_reported_and_spares_the_earlier_model(start, room, capfd):
    """A limit on the size of a file fails a write as a full disk does: the checkpoint's, or only the model's."""
    assert ended(start("model=ials", "epochs=1", "out=run")) == 0
    earlier, full = penchant.load("run"), lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    assert ended(start("model=ials", "epochs=2", "out=run", "overwrite=true", before=full)) == 1
    errors = capfd.readouterr().err
    assert "cannot be written" in errors and "Traceback" not in errors
    assert same_weights(penchant.load("run"), earlier)


def test_an_unwritable_out_is_reported_before_training(start, capfd):
    assert ended(start("out=ratings.csv/run")) == 1
    errors = capfd.readouterr().err
    assert "cannot be written" in errors and "epoch" not in errors
