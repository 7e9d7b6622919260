"""Users and items of three kinds, who mostly keep to their own. The last few of each have features and no rows."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge

import penchant
from penchant import kernels
from penchant.evaluation.content_baseline import ContentBaseline
from penchant.models.base import term_ranking
from penchant.models.terms import Feature, Term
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
    new_users = fitted.recommend([90, 91, 92], k=5)
    assert share_of_own_kind(new_users) == 1 and set(new_users["source"]) == {"features"}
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


def test_whole_items_are_held_out_and_ranked_among_themselves_beside_a_content_baseline():
    split = {"split": "items", "holdout": 0.2, "eval": {"k": [3]}, "refit": False}
    result = penchant.fit("ials", ROWS, **TABLES, **split)
    metrics, trained = result.metrics, result.model.data.item_counts > 0
    assert metrics["baseline_model"] == "content ridge" and metrics["test"]["cold_items"] == 60 - trained.sum()
    assert metrics["test"]["ndcg@3"] > 0.45 and metrics["baseline"]["ndcg@3"] > 0.45
    with pytest.raises(penchant.InputError, match="needs their features"):
        penchant.fit("ials", ROWS, **split)


def test_cold_items_and_new_users_are_measured_apart():
    late = (ROWS["item"] >= 48) | (ROWS["user"] >= 78)
    result = penchant.fit("ials", ROWS[~late], test_path=ROWS[late], epochs=5, eval={"k": [3]}, **TABLES)
    test, baseline, theirs = result.metrics["test"], result.metrics["baseline"], ROWS[late & (ROWS["user"] < 78)]
    lists = result.recommend(theirs["user"].unique(), k=3, allow=range(48, 66))
    recall = lists.merge(theirs).groupby("user").size().reindex(lists["user"].unique(), fill_value=0)
    assert test["cold_items/recall@3"] == pytest.approx((recall / theirs.groupby("user").size()).mean())
    assert baseline["cold_items/ndcg@3"] > 0.3 and test["new_users/ndcg@3"] > 1.5 * baseline["new_users/ndcg@3"]


def test_the_content_baseline_is_a_ridge_regression_for_each_user():
    data = untrained("ials", ROWS, **TABLES).data
    x, chosen = data.features("item").to_scipy().toarray(), pd.crosstab(ROWS["item"], ROWS["user"]).to_numpy()
    expected = Ridge(0.3, fit_intercept=False).fit(x[:60].astype(float), chosen).predict(x).T
    baseline, users = ContentBaseline(data, data.features("item")), torch.arange(90)
    np.testing.assert_allclose(baseline.score_all(users), expected, atol=1e-4)
    np.testing.assert_allclose(baseline.predict(users, users % 66), expected[users, users % 66], atol=1e-4)


def test_a_rating_model_predicts_for_new_items_and_users():
    ratings = pd.DataFrame(np.argwhere(np.ones((90, 60))), columns=["user", "item"]).sample(frac=0.5, random_state=0)
    ratings["rating"] = 2 + 2 * (ratings["user"] % 3 == ratings["item"] % 3)
    model = penchant.fit("mf", ratings, terms=["item_features", "user_features"], epochs=30, **TABLES)
    model = model.update(items=pd.DataFrame({"item": [100], "description": ["tea"]}))
    scores = model.predict([(0, 100), (90, 0), (1, 100), (90, 1)])
    assert scores["score"][:2].min() > 3.2 > 2.6 > scores["score"][2:].max() and set(scores["source"]) == {"features"}
    assert len(model.recommend(history=[0, 3], k=3)) == 3


@pytest.mark.parametrize(("loss", "terms"), [("bpr", None), ("softmax", ["implicit", "neighbors", "item_features"])])
def test_the_svdfeature_family_ranks(loss, terms, tmp_path):
    rows = ROWS.assign(time=1.7e9 + 4000 * np.random.default_rng(0).permutation(len(ROWS)))
    settings = {"loss": loss, "terms": terms, "epochs": 8, "batch_size": 256, "learning_rate": 0.03}
    penchant.fit("svdfeature", rows, **TABLES, **settings).save(tmp_path / "model.safetensors")
    model = penchant.load(tmp_path / "model.safetensors")
    assert share_of_own_kind(model.recommend(range(90), k=2, allow=range(60, 66))) > 0.9
    assert (model.recommend(history=[1, 4, 7], k=5)["item"] % 3 == 1).all()
    [best] = model.recommend(0, k=1).itertuples()
    assert model.explain(0, best.item)["contribution"].sum() == pytest.approx(best.score, abs=1e-4)


def test_a_ranking_loss_sees_the_z_that_lists_are_made_from():
    rows = ROWS.assign(time=1.7e9 + 4000 * np.arange(len(ROWS)))
    terms = ["date", "time_of_day", "neighbors", "item_features", "user_features"]
    model = untrained("mf", rows, loss="softmax", terms=terms, negatives=2, **TABLES)
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.3)
    batch = next(loader(model).batches(epoch=0))
    rest, p, q = term_ranking.sides(model, batch)
    times = model.data.times[kernels.find(model.data.seen, batch.users, batch.positives)]
    positives, negatives = (
        model.score_at(batch.users, items, times) for items in (batch.positives, batch.negatives[:, 1])
    )
    scores = rest + (p * q).sum(2)
    torch.testing.assert_close(scores[:, 0] - scores[:, 2], positives - negatives, atol=1e-4, rtol=1e-4)


def test_a_term_may_have_many_features(monkeypatch):
    monkeypatch.setattr(Term, "registry", dict(Term.registry))

    class Many(Term, name="many"):
        def features(self, query):
            for number in range(20):
                yield Feature.each(str(number), "bias", "item", torch.zeros_like(query.items))

    class Again(Many, name="again"):
        pass

    slots = untrained("mf", ROWS.assign(rating=3), terms=["many", "again"]).space.scalar_keys >> 55
    assert slots.tolist() == list(range(40))


def test_an_ensemble_lists_and_takes_new_items():
    members = [{"model": "ials", "factors": 8, "epochs": 4}, "itemknn"]
    model = penchant.fit("ensemble", ROWS, items=ITEMS, members=members, blender="linear", trees=2)
    lists = model.update(items=pd.DataFrame({"item": [100], "description": ["fine tea"]})).recommend(0, k=25)
    assert lists.set_index("item")["source"][[60, 100]].tolist() == ["features"] * 2


def test_an_encoder_relates_texts_that_share_no_word(tmp_path):
    items = pd.DataFrame({"item": range(60), "text": ["green tea", "woollen scarf", "jazz record"] * 20})
    encoder = "sentence-transformers/all-MiniLM-L6-v2"
    penchant.fit("ials", ROWS, items=items, encoder=encoder, epochs=4, factors=8).save(tmp_path / "model.safetensors")
    new = pd.DataFrame({"item": [99, 100, 101], "text": ["oolong leaves", "knitted mittens", "saxophone album"]})
    model = penchant.load(tmp_path / "model.safetensors").update(items=new)
    assert share_of_own_kind(model.recommend(range(90), k=1, allow=[99, 100, 101])) > 0.95
