"""Users and items of three kinds, who mostly keep to their own. The last few of each have features and no rows."""

import numpy as np
import pandas as pd
import pytest
import torch

import penchant
from tests.support import loader, untrained

KINDS = np.array(["tea", "wool", "jazz"])
ITEMS = pd.DataFrame({"item": range(66), "description": [f"fine {KINDS[n % 3]} n{n}" for n in range(66)]})
USERS = pd.DataFrame({"user": range(93), "club": KINDS[np.arange(93) % 3]})
CHANCES = np.where(np.arange(90)[:, None] % 3 == np.arange(60) % 3, 0.5, 0.03)
ROWS = pd.DataFrame(np.argwhere(np.random.default_rng(0).random(CHANCES.shape) < CHANCES), columns=["user", "item"])
TABLES = {"items": ITEMS, "users": USERS, "factors": 8}


@pytest.fixture(scope="module", params=["ials", "bpr", "softmax"])
def fitted(request):
    return penchant.fit(request.param, ROWS, epochs={"ials": 6, "bpr": 25, "softmax": 4}[request.param], **TABLES)


def share_of_own_kind(lists):
    return (lists["user"] % 3 == lists["item"] % 3).mean()


def test_items_and_users_with_no_rows_are_served_from_their_features(fitted):
    assert share_of_own_kind(fitted.recommend(range(93), k=2, allow=range(60, 66))) > 0.95
    newcomers = fitted.recommend([90, 91, 92], k=5)
    assert share_of_own_kind(newcomers) == 1 and set(newcomers["source"]) == {"features"}
    lists = fitted.recommend(range(90), k=12)
    assert ((lists["source"] == "features") == (lists["item"] >= 60)).all()
    assert (lists["item"] >= 60).sum() > 90  # they compete: each user has two of their kind to find
    assert fitted.predict([(0, 60), (0, 1), (999, 1)])["source"].tolist() == ["features", "model", "popular"]
    assert (fitted.similar(60, k=5)["item"] % 3 == 0).all() and (fitted.similar(user=91, k=5)["user"] % 3 == 1).all()


@pytest.mark.parametrize(("pair", "part"), [((0, 60), "description=tea"), ((91, 1), "club=wool")])
def test_a_score_from_features_is_explained_by_them(fitted, pair, part):
    parts = fitted.explain(*pair).set_index("part")["contribution"]
    assert parts.sum() == pytest.approx(fitted.predict([pair])["score"][0], abs=1e-5)
    assert parts[part] > 0 and abs(parts["remainder"]) < 1e-4


def test_update_adds_items_and_users_to_a_saved_model_and_trains_nothing(fitted, tmp_path):
    fitted.save(tmp_path / "model.safetensors")
    newer = penchant.load(tmp_path / "model.safetensors").update(
        items=pd.DataFrame({"item": [100], "description": ["FINE tea, unheard"]}),
        users=pd.DataFrame({"user": [100], "club": ["tea"]}),
    )
    pairs = [(0, 0), (5, 61), (90, 7)]
    np.testing.assert_allclose(newer.predict(pairs)["score"], fitted.predict(pairs)["score"], atol=1e-6)
    scores = newer.predict([(100, 3), (90, 3), (0, 100), (1, 100)])
    assert scores["score"][0] == pytest.approx(scores["score"][1], abs=1e-6) and scores["score"][2] > scores["score"][3]
    assert set(scores["source"]) == {"features"} and newer.update(items=ITEMS) is newer


def test_an_item_that_gets_rows_is_no_longer_cold_and_a_forgotten_one_loses_its_features(fitted):
    newer = fitted.update(pd.DataFrame({"user": [0, 200], "item": [60, 300]}), epochs=1)
    assert newer.predict([(3, 60), (3, 63)])["source"].tolist() == ["model", "features"]
    data = fitted.forget([0], items=[1]).model.data
    assert not data.features("item").described[1] and len(data.user_features.described) == 92


def test_the_regression_reaches_the_dense_ridge_solution():
    model = untrained("ials", ROWS, **TABLES)
    prior, factors, importance = model.priors["item"], torch.randn(66, 8), torch.rand(66) + 0.5
    for _ in range(30):
        prior.regress(factors, importance, 0.7)
    x = torch.tensor(prior.features.to_scipy().toarray())
    weighted = x[:60].T * importance[:60]
    expected = torch.linalg.solve(weighted @ x[:60] + 0.7 * torch.eye(x.shape[1]), weighted @ factors[:60])
    torch.testing.assert_close(prior.weights, expected, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(prior.means, x @ expected, atol=1e-3, rtol=1e-3)


def test_an_exact_step_of_ials_zeroes_the_gradient_of_its_loss_with_features():
    model = untrained("ials", ROWS, solver="exact", **TABLES)
    for prior in model.priors.values():
        prior.weights.normal_()
    model.clear_caches()
    model.on_fit_start()
    [batch] = loader(model).batches(epoch=0)
    with torch.no_grad():
        reported = float(model.fused_step(batch))
    loss = model.loss(batch)
    loss.backward()
    assert reported == pytest.approx(loss.item(), rel=1e-3)
    assert model.user_factors.grad.norm() < 1e-3 * model.item_factors.grad.norm()


def test_a_short_step_of_bpr_follows_the_gradient_of_its_loss_with_features():
    model = untrained("bpr", ROWS, candidates=1, learning_rate=1e-3, regularization=0.5, **TABLES)
    for prior in model.priors.values():
        prior.weights.normal_()
    model.clear_caches()
    [batch] = loader(model).batches(epoch=0)
    model.loss(batch).backward()
    before = [table.detach().clone() for table in model.parameters()]
    with torch.no_grad():
        model.fused_step(batch)
    for old, table in zip(before, model.parameters(), strict=True):
        assert ((old - table) / 1e-3 - table.grad).norm() < 0.05 * table.grad.norm()
    assert batch.negatives.max() < 60


def test_features_can_be_switched_off():
    assert len(penchant.fit("ials", ROWS, items=ITEMS, features=False, epochs=1).items) == 60
