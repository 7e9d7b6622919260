"""Real processes, over gloo on the loopback."""

import json
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch

import penchant
from penchant.cli import train
from penchant.datamodules.data.shards import shards
from penchant.serving import batch
from penchant.training import launcher
from tests.support import dataset, pairs, same_weights

TRAIN = Path(__file__).parents[2] / "train.py"


def test_shards_hold_each_entry_once(ratings):
    data = dataset(ratings, "als").everything()
    parts = list(shards(data, 3, with_items=True))
    assert sorted(pair for part in parts for pair in pairs(part)) == sorted(pairs(data))
    assert max(map(len, parts)) < 0.4 * len(data)
    assert torch.equal(torch.cat([part.by_item()[1] for part in parts]), data.by_item()[1])


def test_three_ranks_learn_and_recommend_as_one_does(ratings, service, tmp_path):
    """One test, since each rank takes seconds to start."""
    common = {"items": service.item_table(), "factors": 16, "split": "random", "refit": False, "device": "cpu"}
    names = ["ials", "als", "bpr", "softmax", "svdfeature"]
    alone = {name: penchant.fit(name, ratings, **common) for name in names}
    alone["ials"].save(tmp_path)
    request = {"k": 3, "rows_at_once": 500, "deny": [ratings["item"][0]]}
    with launcher.assembled(3, 1, torch.device("cpu")):
        with pytest.raises(penchant.InputError, match="diverged"):
            penchant.fit("bpr", ratings, learning_rate=50, **common)
        # Two ranks get two batches an epoch, and one gets a single batch.
        sizes = sorted(map(len, shards(dataset(ratings, "mf").everything(), 3, with_items=False)))
        assert (
            penchant.fit("mf", ratings, optimizer="adam", batch_size=sizes[0], epochs=2, device="cpu").metrics["epochs"]
            == 2
        )
        together = {name: penchant.fit(name, ratings, **common) for name in names}
        with batch.lists_for_everyone(alone["ials"], tmp_path, 1, request) as parts:
            lists = pd.concat(parts, ignore_index=True)
    pd.testing.assert_frame_equal(lists, alone["ials"].recommend(k=3, deny=request["deny"]))
    for name in names:
        ours, theirs = (each[name].metrics for each in (together, alone))
        if name in ("ials", "als"):
            scores = (torch.tensor(each[name].predict(ratings).score.tolist()) for each in (together, alone))
            torch.testing.assert_close(*scores, atol=2e-3, rtol=0)
            assert (ours["epochs"], ours["val"]) == (theirs["epochs"], pytest.approx(theirs["val"], abs=1e-3))
        else:  # 400 users are too few to show 1% of a ranking metric; benchmarks/distributed.py does
            metric, tolerance = ("rmse", 0.01) if name == "svdfeature" else ("ndcg@10", 0.05)
            assert ours["test"][metric] == pytest.approx(theirs["test"][metric], rel=tolerance), name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model=bayes trainer.devices=2", "cannot be distributed"),
        ("model=ials model.optimizer=adam trainer.devices=2", "optimizer=fused"),
        ("trainer.num_nodes=2", "torchrun"),
    ],
)
def test_what_cannot_be_distributed_says_so_first(arguments, message, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["train.py"])
    with pytest.raises(SystemExit, match=message):
        train.main([*arguments.split(), f"data.path={__file__}", f"out={tmp_path}"])


def test_two_torchrun_nodes_end_when_a_rank_dies_and_resume(listens, tmp_path):
    listens.to_csv(tmp_path / "plays.csv", index=False)
    settings = ["model=bpr", "model.factors=8", "epochs=150", "data.path=plays.csv", "trainer.accelerator=cpu"]
    eager = tmp_path / "eager.py"
    eager.write_text(f"from penchant.training import checkpoints\ncheckpoints.SECONDS = 0.2\n{TRAIN.read_text()}")

    def nodes(*more):
        with socket.create_server(("127.0.0.1", 0)) as free:
            launch = (
                f"-m torch.distributed.run --nnodes=2 --master-addr=127.0.0.1 --master-port={free.getsockname()[1]}"
            )
        commands = ([sys.executable, *launch.split(), f"--node-rank={n}", eager, *settings] for n in range(2))
        more = "trainer.num_nodes=2", "out=run", *more
        return [subprocess.Popen([*each, *more], cwd=tmp_path, stderr=subprocess.PIPE, text=True) for each in commands]

    first, second = nodes()
    while not (tmp_path / "run/checkpoints/train.ckpt").exists() and first.poll() is None:
        time.sleep(0.02)
    psutil.Process(second.pid).children()[0].send_signal(signal.SIGKILL)
    assert "Another rank has died" in first.communicate(timeout=60)[1]
    second.communicate(timeout=60)
    assert first.returncode and second.returncode

    for node in nodes("resume=true"):
        errors = node.communicate(timeout=120)[1]
        assert node.returncode == 0, errors
    local = [sys.executable, TRAIN, *settings, "trainer.devices=2", "out=whole"]
    subprocess.run(local, cwd=tmp_path, check=True, capture_output=True)
    assert same_weights(penchant.load(tmp_path / "run"), penchant.load(tmp_path / "whole"))
    assert json.loads((tmp_path / "run/metrics.json").read_text())["gain"]["ndcg@10"] > 0


@pytest.mark.parametrize("plugin", ["joblib", "submitit_local"])
def test_a_launchers_jobs_share_one_search(plugin, listens, tmp_path):
    listens.to_csv(tmp_path / "plays.csv", index=False)
    sweep = f"-m hydra/launcher={plugin} sweep=optuna sweep.worker=0,1 sweep.trials=4 out=tuned"
    settings = "model=ials model.factors=8 epochs=2 data.path=plays.csv threads=1 trainer.accelerator=cpu"
    done = subprocess.run(
        [sys.executable, TRAIN, *sweep.split(), *settings.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    [journal] = tmp_path.glob("tuned/*/journal.log")
    assert 4 <= len(list(journal.parent.glob("*/model.safetensors"))) <= 5
