"""How the CUDA kernels learn: on the GPU if there is one, and otherwise in the interpreter."""

import numpy as np
import pandas as pd
import pytest
import torch

import penchant
from penchant.datamodules.data.synthetic import generate
from tests import HAS_GPU
from tests.support import loader, same_weights, untrained

RATINGS = generate(users=40, items=52, events=1500).events().drop(columns="plays")


@pytest.mark.parametrize("name", ["ials", "bpr", "svdpp", "bayes"])
def test_a_deterministic_fit_repeats(name, triton_kernels):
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


@pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA device")
@pytest.mark.parametrize("name", ["ials", "bpr", "softmax", "als", "mf", "svdpp", "svdfeature", "bayes"])
def test_the_gpu_learns_as_well_as_the_cpu(name, gpu):
    """Means over five seeds, within 1% or two standard errors."""
    metric, sign = ("ndcg@10", 1) if name in ("ials", "bpr", "softmax") else ("rmse", -1)

    def results(device):
        fits = (penchant.fit(name, seed=seed, split="random", refit=False, device=device) for seed in range(5))
        return sign * np.array([fit.metrics["test"][metric] for fit in fits])

    on_gpu, on_cpu = results("cuda"), results("cpu")
    assert on_gpu.mean() >= on_cpu.mean() - max(0.01 * abs(on_cpu.mean()), 2 * (on_gpu - on_cpu).std(ddof=1) / 5**0.5)
