"""What a run says about its data and its results."""

import threading

import numpy as np
import pandas as pd
import pytest
import torch

import penchant
from penchant import kernels
from penchant.datamodules.data import holdout
from tests.support import dataset


def test_a_model_that_cannot_beat_its_baseline_says_so(listens, caplog):
    metrics = penchant.fit("ials", listens, factors=16).metrics
    assert metrics["gain"]["ndcg@10_low"] > 0
    assert metrics["test"]["coverage@10"] > metrics["baseline"]["coverage@10"]
    assert metrics["test"]["popularity_bias@10"] < metrics["baseline"]["popularity_bias@10"]
    assert not caplog.messages
    penchant.fit("ials", listens.assign(user=np.random.default_rng(0).permutation(listens.user)))
    assert caplog.messages == ["ials does not beat the baseline on ndcg@10."]


@pytest.mark.parametrize("name", ["ials", "svdpp"])
def test_held_out_users_are_scored_as_history_would_serve_them(name, ratings):
    settings = {"split": "users", "factors": 8}
    model, data = penchant.fit(name, ratings, refit=False, **settings), dataset(ratings, name, **settings)
    test = holdout.split(data, 0).test
    history, targets = (
        pd.DataFrame({"user": data.users[rows.users], "item": data.items[rows.items], "value": rows.values}).assign(
            time=rows.times
        )
        for rows in (test.known.rows(), test.rows.rows())
    )
    assert "model" not in set(model.recommend(targets.user.unique()).source)
    found = targets.merge(model.recommend(history=history, k=1000), how="left")
    if name == "svdpp":
        assert model.metrics["test"]["rmse"] == pytest.approx(((found.score - found.value) ** 2).mean() ** 0.5, 1e-3)
    else:
        recall = (found["rank"] <= 20).groupby(found.user).mean().mean()
        assert model.metrics["test"]["recall@20"] == pytest.approx(recall)
    assert model.metrics["test"]["cold_users"] == 0


def test_an_id_is_found_as_a_number_and_as_text(write):
    model = penchant.fit("ials", write("user,item\n196,a\n7,a\n7,b\n"), epochs=2)
    as_number, as_text = (model.recommend(user).drop(columns="user") for user in (196, "196"))
    assert as_number.equals(as_text)
    assert as_text.source.tolist() == ["model"]


def test_only_a_positive_is_ever_a_hit():
    model = penchant.fit(
        "ials", pd.DataFrame({"user": ["a", "b", "b", "b"], "item": list("wxyz"), "value": 1}), epochs=2
    )
    metrics = model.evaluate(pd.DataFrame({"user": "a", "item": list("xyz"), "value": [3, 0, -2]}))
    assert (metrics["precision@10"], metrics["recall@10"]) == pytest.approx((0.1, 1))


def test_one_thread_is_one_thread(ratings, monkeypatch):
    choose, seen = kernels.choose, set()

    def watched(*arguments):
        seen.add((torch.get_num_threads(), threading.current_thread()))
        return choose(*arguments)

    monkeypatch.setattr(kernels, "choose", watched)
    monkeypatch.setattr("penchant.kernels.cpu.threads._pool", None)
    model = penchant.fit("bpr", ratings, threads=1, factors=8)
    model.recommend(), model.predict(ratings), list(model.recommend_in_batches(history=ratings))
    assert seen == {(1, threading.main_thread())}
