import numpy as np
import pandas as pd
import pytest
import torch

import penchant
from tests.support import loader, plays, same_weights, untrained


@pytest.mark.parametrize("name", ["als", "cf", "content", "logistic", "mf", "svdpp"])
def test_five_films(name, five_films):
    ratings, films = five_films
    labels = {"min_value": 3} if name == "logistic" else {}
    model = penchant.fit(name, ratings, items=films if name == "content" else None, split="none", **labels)
    romantic, other = model.predict([(2, "film2"), (3, "film2")]).score / (1 if labels else 5)
    assert romantic > 0.6 and other < 0.4


@pytest.mark.parametrize("name", ["content", "logistic"])
def test_given_features_score_an_item_that_nobody_rated(name, five_films):
    ratings, films = five_films
    scores = penchant.fit(name, ratings, items=films, min_value=3, split="none").predict([(3, "film6"), (2, "film6")])
    assert scores.source.tolist() == ["features"] * 2
    assert scores.score[0] > 2 * scores.score[1]


def ridge(partners, targets, strengths):
    design = np.c_[partners, np.ones(len(partners))]
    return np.linalg.solve(design.T @ design + np.diag(strengths), design.T @ targets)


def test_users_from_given_features_match_a_dense_solve(five_films):
    ratings, films = five_films
    model = penchant.fit("content", ratings, items=films, split="none", regularization=0.5, bias_regularization=2)
    rows = ratings.merge(films)[lambda rows: rows.user == 3]
    solution = ridge(rows[["romance", "action"]], rows.rating - ratings.rating.mean(), [0.5, 0.5, 2])
    expected = ratings.rating.mean() + np.c_[films[["romance", "action"]], np.ones(6)] @ solution
    np.testing.assert_allclose(model.predict(films[["item"]].assign(user=3)).score, expected.clip(0, 5), atol=1e-4)


def test_items_from_given_users_match_a_dense_solve(five_films):
    model = untrained("als", five_films[0], factors=8, solver="exact", regularization=0.5, bias_regularization=2)
    torch.nn.init.normal_(model.user_factors), torch.nn.init.normal_(model.user_biases)
    users, biases = model.user_factors.detach(), model.user_biases.detach()
    with torch.no_grad():
        model.solve(model.item_factors, model.item_biases, users, biases, *model.data.by_item())
    stars = five_films[0].rating
    targets = (np.array([5, 5, 0, 0]) - stars.mean()) / stars.std(ddof=0) - biases.numpy()
    found = torch.cat([model.item_factors[0], model.item_biases[:1]]).detach()
    np.testing.assert_allclose(found, ridge(users, targets, [0.5] * 8 + [2]), atol=1e-4)


@pytest.mark.parametrize("biases", [True, False])
def test_an_exact_als_step_zeroes_the_users_gradient(ratings, biases):
    model = untrained("als", ratings, factors=8, solver="exact", biases=biases)
    model.on_fit_start()
    [batch] = loader(model).batches(epoch=0)
    with torch.no_grad():
        reported = float(model.fused_step(batch))
    loss = model.loss(batch)
    loss.backward()
    assert loss.item() == pytest.approx(reported, rel=1e-4)
    assert model.user_factors.grad.norm() < 1e-3 * model.item_factors.grad.norm()
    assert model.user_biases.any() == biases


@pytest.mark.parametrize("name", ["mf", "svdfeature", "als", "cf"])
def test_defaults_hold_on_any_scale(ratings, name):
    share, pairs = (ratings.rating - 0.5) / 4.5, ratings[:50]
    predictions = [
        (
            penchant.fit(name, ratings.assign(rating=low + (high - low) * share), factors=8, epochs=5)
            .predict(pairs)
            .score
            - low
        )
        / (high - low)
        for low, high in [(0, 1), (1, 5), (-10, 10), (0, 100)]
    ]
    np.testing.assert_allclose(predictions[1:], predictions[:1] * 3, atol=5e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("svdfeature", {}), ("svdpp", {}), ("als", {}), ("svdpp", {"optimizer": "adam", "batch_size": 512})],
)
def test_beats_the_bias_baseline(ratings, service, name, settings):
    metrics = penchant.fit(
        name, ratings, items=service.item_table(), split="random", factors=8, refit=False, **settings
    ).metrics
    assert metrics["test"]["rmse"] < 0.99 * metrics["baseline"]["rmse"]


def test_reported_errors_are_those_of_predict(ratings):
    stranger = pd.DataFrame({"user": ["new"], "item": ["unheard of"], "rating": 3.0, "time": 1.7e9})
    train, test = ratings[ratings.index % 10 > 0], pd.concat([ratings[::10], stranger], ignore_index=True)
    model = penchant.fit("svdfeature", train, test_path=test, factors=8, epochs=4)
    errors = model.predict(test).score - test.rating
    assert [model.metrics["test"][name] for name in ("rmse", "mae")] == pytest.approx(
        [np.sqrt((errors**2).mean()), errors.abs().mean()], rel=1e-5
    )
    assert model.metrics["test"]["cold_users"] >= 1


def test_mf_repeats_on_two_threads():
    assert same_weights(*(penchant.fit("mf", plays(900, 500), factors=8, epochs=3) for _ in range(2)))


def test_labels_other_than_zero_and_one_are_refused(write):
    with pytest.raises(penchant.InputError, match="line 3: the label 2 is neither 0 nor 1"):
        penchant.fit("logistic", write("user,item,label\na,x,1\nb,x,2\n"))


def test_a_rating_model_needs_values(ratings):
    with pytest.raises(penchant.InputError, match="no column of values"):
        penchant.fit("mf", ratings[["user", "item"]])


@pytest.mark.parametrize("name", ["mf", "cf"])
def test_sparse_ratings_of_rank_2_are_learnt_past_the_first_plateau(name):
    """The noise alone has an RMSE of 0.5, biases alone get 1.0, and `als` gets 0.86."""
    random = np.random.default_rng(0)
    p, q = random.normal(size=(1000, 2)), random.normal(size=(500, 2))
    users, items = np.divmod(random.choice(500_000, 20_000, replace=False), 500)
    ratings = 3 + 0.6 * (p[users] * q[items]).sum(1) + 0.5 * random.normal(size=20_000)
    table = pd.DataFrame({"user": users, "item": items, "rating": ratings})
    assert penchant.fit(name, table, refit=False).metrics["test"]["rmse"] < 0.7
