"""Whole runs through the CUDA kernels: on the card if there is one, and otherwise smaller, in the interpreter."""

import sys
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from torch.overrides import TorchFunctionMode

import penchant
from penchant.datamodules.data.synthetic import generate
from tests import HAS_GPU
from tests.support import loader, same_weights, untrained

needs_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
TINY = generate(users=40, items=52, events=1500)
RATINGS = TINY.events().drop(columns="plays")


@pytest.mark.parametrize("name", ["ials", "bpr", "svdpp", "bayes"])
def test_a_deterministic_fit_repeats(name, cuda_run):
    settings = {"epochs": 1, "deterministic": True, "factors": 2}
    assert same_weights(*(penchant.fit(name, RATINGS, **settings) for _ in range(2)))


@pytest.mark.parametrize("name", ["bpr", "mf", "svdpp"])
def test_thousands_of_steps_on_one_item_do_not_overshoot(name, backend, monkeypatch):
    """Everyone has item 0, and rates it highest. Summed without damping, the first wave would throw it far past."""
    if backend == "triton" and not HAS_GPU:
        monkeypatch.setattr("penchant.kernels.cuda.tiles.MAX_ROWS", 8192)
        monkeypatch.setattr("penchant.kernels.cuda.feature_sgd.SET_ROUNDS", 2)
    users = np.arange(8000)
    frame = pd.DataFrame(
        {"user": np.tile(users, 2), "item": np.r_[0 * users, 1 + users % 50], "rating": np.repeat([5, 1], 8000)}
    )
    settings = {"candidates": 1} if name == "bpr" else {"link": "identity", "learning_rate": 0.05}
    model = untrained(name, frame, factors=8, **settings)
    model.on_fit_start()
    [batch] = loader(model).batches(0)
    with torch.no_grad():
        before = model.loss(batch)
        model.fused_step(batch)
        assert model.loss(batch) < (1 if name == "bpr" else 0.2) * before


class NoStrayTensors(TorchFunctionMode):
    """With no card, the next best check: code that runs on the device must say where each new tensor goes."""

    MAKERS = frozenset(
        getattr(torch, name) for name in "arange empty eye full ones randn randperm tensor zeros".split()
    )

    def __init__(self):
        super().__init__()
        self.strays = set()

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        caller = sys._getframe(1).f_code
        ours = (
            "/penchant/" in caller.co_filename
            and ".venv" not in caller.co_filename
            and "/tests/" not in caller.co_filename
        )
        on_host = (
            any(part in caller.co_filename for part in ("/cpu/", "/reading/", "taxonomy.py"))
            or caller.co_name == "__init__"
        )
        if ours and not on_host and function in self.MAKERS and "device" not in (keywords or {}):
            self.strays.add(f"{caller.co_filename}: {caller.co_name}")
        return function(*arguments, **(keywords or {}))


@pytest.mark.parametrize("name", ["ials", "bpr", "als", "svdfeature", "content", "softmax", "itemknn", "bayes"])
def test_new_tensors_follow_the_data(name, ratings, service):
    with NoStrayTensors() as watch:
        model = penchant.fit(name, ratings[::2], items=service.item_table(), test_path=ratings[1::2], epochs=1)
        model.recommend(["ann", "stranger"], deny=[ratings["item"][0]]), model.recommend(history=ratings[:9])
        model.predict(ratings[:9]), model.similar(ratings["item"][0]), model.explain(*ratings.iloc[0, :2])
        model.update(ratings[1:99:2]).forget("ann")
    assert not watch.strays


def test_a_job_too_large_for_the_card_is_refused_before_training(monkeypatch):
    monkeypatch.setattr("penchant.training.devices.free_bytes", lambda device: 2**29)
    monkeypatch.setattr("penchant.training.config.choose_device", lambda name: torch.device("cuda"))
    monkeypatch.setattr("penchant.training.fitting.seeded", lambda *_: nullcontext())
    with pytest.raises(penchant.InputError, match=r"needs about 1\.0 GiB, but 0\.5 GiB are free.*accelerator=cpu"):
        penchant.fit("ials", RATINGS, epochs=1)


def test_asking_for_a_missing_gpu_says_so():
    with pytest.raises(penchant.InputError, match="no CUDA device"):
        penchant.fit("ials", RATINGS, device="cuda")


@needs_card
@pytest.mark.parametrize("name", ["ials", "bpr", "softmax", "als", "mf", "svdpp", "svdfeature", "bayes"])
def test_the_card_learns_as_well_as_the_cpu(name, cuda_run):
    """Means over five seeds, within 1% or two standard errors."""
    metric, sign = ("ndcg@10", 1) if name in ("ials", "bpr", "softmax") else ("rmse", -1)
    card, cpu = (
        sign
        * np.array(
            [
                penchant.fit(name, seed=seed, epochs=None, split="random", refit=False, device=device).metrics["test"][
                    metric
                ]
                for seed in range(5)
            ]
        )
        for device in ("cuda", "cpu")
    )
    assert card.mean() >= cpu.mean() - max(0.01 * abs(cpu.mean()), 2 * (card - cpu).std(ddof=1) / 5**0.5)


@needs_card
@pytest.mark.parametrize(
    "name", "popular ials bpr softmax itemknn ease als content cf logistic svdfeature bayes".split()
)
def test_every_verb_runs_on_the_card(name, cuda_run, ratings, service, tmp_path):
    penchant.fit(name, ratings[::2], items=service.item_table(), min_value=3).save(tmp_path)
    model = penchant.load(tmp_path, device="cuda")
    assert model.model.device.type == "cuda"
    assert model.evaluate(ratings[1::2]).keys() == model.metrics["test"].keys()
    assert len(model.forget("ann").explain(*ratings.iloc[0, :2])) > 0
    if name != "popular":
        assert len(model.update(ratings[1::2]).recommend(history=ratings[:9], k=3)) == len(
            model.similar(ratings["item"][0], 3)
        )


@needs_card
@pytest.mark.parametrize("feedback", ["implicit", "ratings"])
def test_an_ensemble_trains_and_serves_on_the_card(feedback, cuda_run, ratings, tmp_path):
    penchant.fit("ensemble", ratings, feedback=feedback).save(tmp_path)
    model = penchant.load(tmp_path, device="cuda")
    assert model.model.device.type == "cuda"
    assert next(iter(model.metrics["gain"].values())) > 0
    assert len(model.recommend(history=ratings[:1], k=3)) == 3
