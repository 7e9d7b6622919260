"""Real processes, over gloo on the loopback. Starting one takes seconds, so tests share them or fork them."""

import ipaddress
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch

import penchant
from penchant.cli import train
from penchant.datamodules.data import splits, synthetic
from penchant.datamodules.data.shards import shards
from penchant.models import Model
from penchant.models.base.merging import merge_points
from penchant.serving import batch
from penchant.training import checkpoints, launcher, pipeline, shared_reading
from penchant.training.config import RunConfig
from tests.penchant import ddp_script
from tests.support import dataset, pairs, same_weights

pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore:::lightning")
TRAIN = Path(__file__).parents[2] / "train.py"
COMMON = {"factors": 16, "split": "random", "refit": False, "device": "cpu"}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch, listens):
    """With plays.csv in it. Ranks and Lightning set environment variables, which are put back."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.setattr("penchant.training.tensorboard.show", lambda *_: None)
    listens.to_csv("plays.csv", index=False)
    before = dict(os.environ)
    os.environ.update(GLOO_SOCKET_IFNAME=socket.if_indextoname(1), PYTHONPATH=str(TRAIN.parent))
    yield
    os.environ.clear()
    os.environ.update(before)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def exit_codes(*arguments, before=lambda rank: None):
    """Run a command as two forked ranks, each with the variables that torchrun would set on a node of its own."""
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2", "LOCAL_RANK": "0"}

    def run(rank):
        os.environ.update(meeting, RANK=str(rank))
        before(rank)
        train.main([*arguments, "trainer.num_nodes=2", "threads=1"])
        launcher._leave()  # a forked process runs no exit handlers

    processes = [multiprocessing.get_context("fork").Process(target=run, args=[n], daemon=True) for n in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
    return [process.exitcode for process in processes]


def signalling(stop, which_ranks, epoch):
    """A `before` that makes those ranks send themselves a signal in that epoch."""

    def before(rank):
        def on_train_epoch_start(model):
            usual(model)
            if rank in which_ranks and model.current_epoch == epoch:
                os.kill(os.getpid(), stop)

        usual, Model.on_train_epoch_start = Model.on_train_epoch_start, on_train_epoch_start

    return before


def parts_of(table):
    """A folder of five files, each with rows of most users."""
    Path("parts").mkdir()
    for number in range(5):
        table[number::5].to_parquet(f"parts/{number}.parquet", index=False)
    return Path("parts").absolute()


def history_of(recommender):
    """Each event that a model has kept, by id."""
    rows = recommender.model.data.event_rows()
    table = pd.DataFrame(
        rows.columns | {"users": recommender.users[rows.users], "items": recommender.items[rows.items]}
    )
    return table.sort_values(list(table), ignore_index=True)


def test_shards_hold_each_entry_once(ratings):
    data = dataset(ratings, "als").everything()
    parts = list(shards(data, 3, with_items=True))
    assert sorted(pair for part in parts for pair in pairs(part)) == sorted(pairs(data))
    assert max(map(len, parts)) < 0.4 * len(data)
    assert torch.equal(torch.cat([part.by_item()[1] for part in parts]), data.by_item()[1])


def test_merges_come_closer_together_as_an_epoch_ends():
    assert merge_points(64, every_span=False) == [8, 16, 24, 32, 40, 48, 56, 60, 62, 63, 64]
    assert merge_points(8, every_span=False) == [*range(1, 9)]
    assert merge_points(16, every_span=True) == [*range(1, 17)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model=bayes trainer.devices=2", "cannot be distributed"),
        ("model=ials trainer.strategy=ddp trainer.devices=2", "optimizer=adam"),
        ("model=softmax trainer.strategy=fsdp trainer.devices=2", "ddp or ddp_spawn"),
        ("model=cf model.optimizer=descent trainer.devices=2", "one rank"),
        ("trainer.num_nodes=2", "torchrun"),
    ],
)
def test_what_cannot_be_distributed_says_so_first(arguments, message):
    with pytest.raises(SystemExit, match=message):
        train.main([*arguments.split(), f"data.path={__file__}", "out=run"])


class TestThreeRanks:
    """Each test fits once with one rank, and once with three."""

    @pytest.fixture(scope="class")
    @staticmethod
    def started():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GLOO_SOCKET_IFNAME", "elsewhere0")  # ranks on one machine must not heed it
            for name in ("NCCL_SOCKET_IFNAME", "OMP_NUM_THREADS"):
                patch.setenv(name, os.environ.get(name, "2"))  # so that what the launcher sets is undone
            with launcher.start_ranks(3, 1, torch.device("cpu")):
                yield

    @pytest.fixture
    def both(self, started, monkeypatch):
        def both(name, data, **settings):
            with monkeypatch.context() as patch:
                patch.setattr("penchant.kernels.ranks.groups", {})
                alone = penchant.fit(name, data, **COMMON | settings)
            return penchant.fit(name, data, **COMMON | settings), alone

        return both

    def test_they_listen_only_on_the_loopback(self, started):
        workers = [each for each in psutil.Process().children() if launcher.__name__ in each.cmdline()]
        assert len(workers) == 2
        for process in [psutil.Process(), *workers]:
            addresses = [each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
            assert addresses and all(ipaddress.ip_address(each).is_loopback for each in addresses)

    @pytest.mark.parametrize("optimizer", ["fused", "sgd"])
    def test_divergence_is_reported_and_they_live_on(self, started, ratings, optimizer):
        with pytest.raises(penchant.InputError, match="diverged"):
            penchant.fit("bpr", ratings, optimizer=optimizer, learning_rate=50, **COMMON)

    @pytest.mark.parametrize(
        ("name", "settings"), [("ials", {}), ("als", {}), ("bpr", {"optimizer": "adam"}), ("lightgcn", {})]
    )
    def test_exact_solves_and_averaged_gradients_give_the_same_model(self, both, ratings, name, settings):
        together, alone = both(name, ratings, epochs=3, **settings)
        pd.testing.assert_frame_equal(together.predict(ratings), alone.predict(ratings), atol=2e-3, rtol=0)

    def test_validation_stops_them_at_the_same_epoch(self, both, ratings):
        ours, theirs = (each.metrics for each in both("ials", ratings))
        assert (ours["epochs"], ours["val"]) == (theirs["epochs"], pytest.approx(theirs["val"], abs=1e-3))

    @pytest.mark.parametrize(
        ("name", "settings", "metric"),
        [
            ("bpr", {"epochs": 15}, "auc"),
            ("svdpp", {"epochs": 5}, "rmse"),
            ("softmax", {"epochs": 3, "batch_size": 2048, "learning_rate": 0.05}, "auc"),
            ("sasrec", {"epochs": 2, "batch_size": 1024, "learning_rate": 0.02, "length": 10, "layers": 1}, "auc"),
        ],
    )
    def test_merged_descent_and_other_random_draws_are_as_accurate(self, both, ratings, name, settings, metric):
        models = both(name, ratings.drop(ratings.index[::5]), **settings)
        ours, theirs = (each.evaluate(ratings[::5])[metric] for each in models)
        assert ours == pytest.approx(theirs, rel=0.02)
        assert ours > 0.6 if metric == "auc" else ours < ratings.rating.std()

    @pytest.mark.parametrize("name", ["ials", "als"])
    def test_they_read_parts_together_and_solve_as_one_does(self, both, ratings, name):
        """Users are numbered otherwise, but start from the same weights."""
        repeated = pd.concat([ratings, ratings[:50].assign(time=ratings.time.max(), rating=1.0)])
        together, alone = both(name, parts_of(repeated), epochs=2)
        assert together.metrics["data"]["rows"] == len(repeated)
        assert together.metrics["settings"] == alone.metrics["settings"]
        pd.testing.assert_frame_equal(history_of(together), history_of(alone))
        pd.testing.assert_frame_equal(together.predict(ratings), alone.predict(ratings), atol=2e-3, rtol=0)

    @pytest.mark.parametrize("split", ["time", "last"])
    def test_each_keeps_its_share_and_holds_out_its_later_rows(self, started, ratings, split):
        config = RunConfig.from_keywords("mf", {"path": parts_of(ratings), "split": split})
        shared, parts = pipeline.read(config)
        assert len(shared.rows) < 0.4 * len(ratings)
        trained = shared_reading._all_rows(splits.TRAIN)
        assert len(trained) == pytest.approx(0.8 * len(ratings), rel=0.05)
        if split == "time":
            assert trained.times.max() < parts.val.rows.times.min()
        else:
            assert trained.seen.counts.all()

    @pytest.mark.parametrize("refit", [True, False])
    def test_a_whole_run_on_parts_beats_a_baseline_of_all_rows(self, both, ratings, refit):
        models = both("als", parts_of(ratings), refit=refit)
        ours, theirs = (each.metrics for each in models)
        assert ours["test"]["rows"] < 0.4 * theirs["test"]["rows"]
        assert ours["test"]["rmse"] < ours["baseline"]["rmse"] < 1.05 * theirs["baseline"]["rmse"]
        assert len(models[0].model.data) == pytest.approx(len(models[1].model.data), rel=0.02)

    @pytest.mark.parametrize(("name", "metric"), [("mf", "rmse"), ("bpr", "auc")])
    def test_merged_descent_on_parts_is_as_accurate(self, both, ratings, name, metric):
        models = both(name, parts_of(ratings.drop(ratings.index[::5])), epochs=15)
        ours, theirs = (each.evaluate(ratings[::5])[metric] for each in models)
        assert ours == pytest.approx(theirs, rel=0.01)

    def test_merged_descent_is_as_accurate_with_many_rows_for_each_item(self, both):
        service = synthetic.generate(8000, 260, 1_000_000)
        table = pd.DataFrame({"user": service.users, "item": service.items, "rating": service.ratings})
        models = both("mf", table.drop(table.index[::10]), epochs=4)
        ours, theirs = (each.evaluate(table[::10])["rmse"] for each in models)
        assert ours == pytest.approx(theirs, rel=0.005)

    def test_parts_that_cannot_be_shared_are_read_by_the_first(self, started, ratings, caplog):
        ratings.loc[ratings.index[-1], "rating"] = None
        model = penchant.fit("als", parts_of(ratings), epochs=1, **COMMON)
        assert "since some rows have no rating" in caplog.text
        assert model.metrics["data"]["rows"] == len(ratings) - 1

    def test_they_make_the_same_lists(self, started, ratings, tmp_path):
        (model := penchant.fit("ials", ratings, epochs=1, **COMMON)).save(tmp_path)
        request = {"k": 3, "rows_at_once": 500, "deny": [ratings["item"][0]]}
        with batch.lists_for_everyone(model, tmp_path, 1, request) as parts:
            lists = pd.concat(parts, ignore_index=True)
        pd.testing.assert_frame_equal(lists, model.recommend(k=3, deny=request["deny"]))


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_a_stock_trainer_with_two_devices_trains_a_users_model_as_one_does(strategy, tmp_path):
    alone, expected = ddp_script.trained("plays.csv")
    if strategy == "ddp":
        subprocess.run([sys.executable, ddp_script.__file__, "plays.csv", tmp_path], check=True, timeout=200)
        results = [torch.load(f"rank{rank}.pt") for rank in range(2)]
    else:
        model, metrics = ddp_script.trained("plays.csv", strategy=strategy, devices=2)
        results = [(model.state_dict(), metrics)]
        assert len(penchant.Recommender.from_model(model).recommend("ann")) == 10
    for weights, metrics in results:
        torch.testing.assert_close(weights, alone.state_dict())
        assert metrics == pytest.approx(expected, abs=1e-3)


def test_a_users_model_under_ddp_stops_at_a_signal_and_resumes(capfd):
    settings = "~model", "+model._target_=tests.penchant.ddp_script.Dot", "name=dot", "data.path=plays.csv", "epochs=6"
    settings += "trainer.strategy=ddp_spawn", "refit=false"
    stopped = exit_codes(*settings, "out=run", before=signalling(signal.SIGTERM, [0, 1], 2))
    assert stopped[0] == 128 + signal.SIGTERM
    assert "out=run resume=true" in capfd.readouterr().err
    # A run that started afresh would reach epoch 1, and be killed.
    assert exit_codes(*settings, "out=run", "resume=true", before=signalling(signal.SIGKILL, [0, 1], 1)) == [0, 0]
    train.main([*settings, "trainer.devices=2", "threads=1", "out=whole"])
    assert same_weights(penchant.load("run"), penchant.load("whole"))


def test_a_job_ends_when_a_rank_dies_and_resumes_under_torchrun(monkeypatch, capfd):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    settings = "model=bpr", "model.factors=8", "epochs=30", "data.path=plays.csv", "trainer.accelerator=cpu"
    assert exit_codes(*settings, "out=run", before=signalling(signal.SIGKILL, [1], 5)) == [1, -signal.SIGKILL]
    assert "Another rank has died" in capfd.readouterr().err
    assert torch.load("run/checkpoints/train.ckpt")["epoch"] == 4

    torchrun = f"-m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={free_port()}"
    again = "trainer.num_nodes=2", "threads=1", "out=run", "resume=true"
    subprocess.run([sys.executable, *torchrun.split(), TRAIN, *settings, *again], check=True, timeout=200)
    assert exit_codes(*settings, "out=whole") == [0, 0]
    assert same_weights(penchant.load("run"), penchant.load("whole"))
    assert json.loads(Path("run/metrics.json").read_text())["gain"]["ndcg@10"] > 0


@pytest.mark.parametrize("plugin", ["joblib", "submitit_local"])
def test_a_launchers_jobs_share_one_search(plugin, tmp_path):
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
