"""Even items go with the phone and odd ones with the television, for everybody. The shop says nothing."""

import numpy as np
import pandas as pd
import pytest

import penchant
from penchant.errors import InputError

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"user": RANDOM.integers(60, size=1500), "item": RANDOM.integers(40, size=1500)})
ROWS = ROWS.assign(device=RANDOM.choice(["phone", "tv"], 1500), shop=RANDOM.integers(3, size=1500), day=None)
SUITS = (ROWS["item"] % 2 == 0) == (ROWS["device"] == "phone")
COLUMNS = {"context": ["shop", "day", "device"]}


@pytest.fixture(scope="module")
def rater():
    return penchant.fit("mf", ROWS.assign(rating=2 + 2 * SUITS), columns=COLUMNS, factors=4, refit=False)


def test_ratings_are_tested_and_predicted_in_their_context(rater, tmp_path):
    assert rater.metrics["test"]["rmse"] < 0.4  # it is 1 without the device
    rater.save(tmp_path / "model.safetensors")
    pairs = pd.DataFrame({"user": 0, "item": 2, "device": ["PHONE", "tv", None]})
    phone, tv, unknown = penchant.load(tmp_path / "model.safetensors").predict(pairs)["score"]
    assert phone > 3.5 and tv < 2.5 and unknown == pytest.approx(rater.predict([(0, 2)])["score"][0], abs=1e-5)


def test_an_update_keeps_the_contexts_whether_or_not_its_rows_have_any(rater):
    rows = pd.DataFrame({"user": [99, 99], "item": [1, 2], "rating": [2, 4]})
    newer = rater.update(rows.assign(device="phone"), epochs=1).update(rows.assign(user=98), epochs=1)
    assert (newer.recommend(99, k=5, context={"device": "tv"})["item"] % 2 == 1).all()


def test_lists_follow_the_context():
    settings = {"loss": "softmax", "factors": 4, "epochs": 10, "batch_size": 128, "learning_rate": 0.03}
    model = penchant.fit("mf", ROWS[SUITS], columns=COLUMNS, **settings)
    for device, parity in (("phone", 0), ("tv", 1)):
        assert (model.recommend(k=3, context={"device": device})["item"] % 2 == parity).mean() > 0.95
        assert (model.recommend(history=[0, 1], k=3, context={"device": device})["item"] % 2 == parity).all()


def test_context_that_would_be_ignored_is_refused(rater):
    with pytest.raises(InputError, match="needs svdfeature"):
        penchant.fit("ials", ROWS, columns=COLUMNS)
    with pytest.raises(InputError, match="devise names no column"):
        penchant.fit("mf", ROWS, loss="bpr", columns={"context": "devise"})
    with pytest.raises(InputError, match="the column country"):
        rater.recommend(0, context={"country": "se"})
