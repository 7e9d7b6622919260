import random
import signal

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import logsigmoid

import penchant
from tests.support import plays, same_weights


@pytest.mark.parametrize("model", ["bpr", "ials"])
def test_a_seed_gives_one_model_on_two_threads(model):
    first, again, other = (penchant.fit(model, plays(900, 500), factors=8, epochs=3, seed=seed) for seed in (1, 1, 2))
    assert same_weights(first, again)
    assert not same_weights(first, other)


def test_the_refit_is_the_best_number_of_epochs_on_all_rows(listens):
    stopped = penchant.fit("bpr", listens, factors=8)
    assert len(stopped.model.data) == len(listens)
    assert same_weights(stopped, penchant.fit("bpr", listens, factors=8, epochs=stopped.metrics["epochs"]))


def test_the_test_file_changes_nothing_in_the_model(listens):
    train = listens[listens.index % 10 > 1]
    first = listens[listens.index % 10 == 0]
    second = listens[listens.index % 10 == 1]
    strangers = pd.DataFrame({"user": ["stranger", "ann"], "item": [listens["item"][0], "unheard of"], "plays": 1})
    one, other = (
        penchant.fit("ials", train, factors=8, test_path=test)
        for test in (first, pd.concat([second, strangers, train[:5]]))
    )
    assert same_weights(one, other)
    assert one.items.values == other.items.values
    assert one.metrics["val"] == other.metrics["val"]
    assert other.metrics["test"]["cold_users"] >= 1
    assert other.metrics["test"]["repeats_dropped"] == 5


def test_a_validation_file_is_validated_on_and_then_learnt(listens):
    held_out = listens.index % 10 == 0
    recommender = penchant.fit("ials", listens[~held_out], factors=8, val_path=listens[held_out])
    assert recommender.metrics["data"]["interactions"] == (~held_out).sum()
    assert len(recommender.model.data) == len(listens)
    assert recommender.metrics["val"]["ndcg@10"] > 0.1


def test_too_few_rows_train_the_default_epochs_and_say_so(caplog):
    metrics = penchant.fit("ials", plays(5, 5), factors=8).metrics
    assert "too few rows" in caplog.text
    assert metrics["epochs"] == 15
    assert not metrics.keys() & {"val", "test"}


def test_fit_leaves_no_trace(tmp_path, monkeypatch, capfd):
    def state():
        randomness = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        return (
            *randomness,
            torch.get_num_threads(),
            torch.are_deterministic_algorithms_enabled(),
            signal.getsignal(signal.SIGINT),
        )

    monkeypatch.chdir(tmp_path)
    before = state()
    penchant.fit("bpr", plays(100, 50), factors=8, threads=1, deterministic=True)
    assert state() == before
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("bqr", {}, "Did you mean bpr"),
        ("bpr", {"factor": 8}, "no setting model.factor. Did you mean factors"),
        ("bpr", {"factors": 0}, "model.factors=0"),
        ("bpr", {"factors": 2049}, "2048"),
        ("bpr", {"optimizer": "adamm"}, "Did you mean adam"),
        ("ials", {"alpha": float("nan")}, "model.alpha"),
        ("ials", {"epochs": 0}, "epochs=0"),
        ("ials", {"columns": {"usr": 1}}, "data.columns.usr. Did you mean user"),
        ("ials", {"split": "last"}, "needs times"),
        ("ials", {"min_value": 99}, "no positives"),
    ],
)
def test_a_bad_setting_is_named(model, settings, message):
    with pytest.raises(penchant.InputError, match=message):
        penchant.fit(model, plays(), **settings)


class Cosine(penchant.Model, name="cosine"):
    def build(self):
        self.users, self.items = (
            torch.nn.Parameter(0.1 * torch.randn(size, 8)) for size in (self.data.user_count, self.data.item_count)
        )

    def score(self, users, items):
        return 5 * torch.cosine_similarity(self.users[users], self.items[items])

    def loss(self, batch):
        return -logsigmoid(
            self.score(batch.users, batch.positives) - self.score(batch.users, batch.negatives[:, 0])
        ).sum()


def test_score_and_loss_are_enough_for_a_model(listens, tmp_path):
    recommender = penchant.fit(Cosine, listens, learning_rate=0.01, batch_size=512, refit=False)
    assert recommender.metrics["test"]["auc"] > recommender.metrics["baseline"]["auc"]
    recommender.save(tmp_path / "model.safetensors")
    pd.testing.assert_frame_equal(penchant.load(tmp_path).recommend("ann"), recommender.recommend("ann"))


def test_later_tables_are_read_like_the_first_unless_their_header_is_plain(write):
    model = penchant.fit("ials", write("a,1,5\nb,1,2\na,2,3\n"), columns={"user": 1, "item": 0}, factors=8, epochs=2)
    for text in ("b,2,9\n", "user,item\n2,b\n"):
        assert model.predict(write(text)).iloc[0][["user", "item", "source"]].tolist() == ["2", "b", "model"]


def test_ids_keep_their_type_through_an_update_from_text(write):
    model = penchant.fit("ials", plays(3, 4, density=1), factors=8, epochs=2)
    assert model.update(write("user,item\n7,1\n")).users.values.to_pylist() == [0, 1, 2, 7]
    assert model.update(write("user,item\n007,1\n")).users.values.to_pylist() == ["0", "1", "2", "007"]


def test_a_models_ids_can_be_listed_searched_and_passed_back():
    model = penchant.fit("popular", pd.DataFrame({"user": [7, 8], "item": ["jug", "mug"]}), epochs=1)
    assert (list(model.users), list(model.items)) == ([7, 8], ["jug", "mug"])
    assert [each in model.users for each in (7, "8", 9)] == [True, True, False]
    assert model.recommend(model.users, allow=model.items)["item"].tolist() == ["mug", "jug"]
