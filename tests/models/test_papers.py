"""Each paper's preset, against the paper's formula written out on dense matrices."""

import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

import penchant
from penchant.conf.defaults import CONF
from penchant.models.terms.base import BIN_BITS, KEY_BITS, OF_ITEM, OF_USER, OWNER_BITS
from tests.support import loader, plays, untrained


def preset(experiment):
    """The model's name, and the preset as keywords of `penchant.fit`."""
    with initialize_config_dir(str(CONF), version_base=None):
        config = compose("train", [f"experiment={experiment}"], return_hydra_config=True)
    settings = {key: value for key, value in OmegaConf.to_container(config.model).items() if key[0] != "_"}
    settings.pop("search")
    return config.hydra.runtime.choices.model, settings | {"eval": OmegaConf.to_container(config.eval)}


def with_random_weights(experiment, source, **changes):
    name, settings = preset(experiment)
    model = untrained(name, source, **settings | {"factors": 3} | changes)
    for weights in model.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    return model


def dense(data, values=None):
    table = torch.zeros(data.user_count, data.item_count, dtype=torch.float64)
    table[data.seen.rows, data.seen.indices] = (data.values if values is None else values).double()
    return table


def all_scores(model):
    users, items = (
        torch.cartesian_prod(torch.arange(model.data.user_count), torch.arange(model.data.item_count)).int().T
    )
    return model.score(users.contiguous(), items.contiguous()).view(model.data.user_count, -1)


@pytest.mark.parametrize(
    ("experiment", "given", "strength"),
    [("cf", False, 1), ("cf", False, 0), ("content", True, 1), ("logistic", False, 0.3), ("logistic", True, 1)],
)
def test_the_textbook_models_end_where_the_gradient_of_j_vanishes(experiment, given, strength, five_films):
    (ratings, films), (name, settings) = five_films, preset(f"textbook_{experiment}")
    settings |= {"regularization": strength} | ({"items": films} if given else {"factors": 2})
    recommender = penchant.fit(name, ratings, **settings, min_value=3 if name == "logistic" else None)
    model = recommender.model
    y, known = dense(model.data), dense(model.data, torch.ones(len(model.data))) > 0
    w, x, b = (
        each.detach().double().requires_grad_() for each in (model.user_factors, model.item_factors, model.user_biases)
    )

    z = w @ x.T + b[:, None]
    if name == "logistic":
        predicted, misfit = z.sigmoid(), binary_cross_entropy_with_logits(z[known], y[known], reduction="sum")
    else:
        predicted, misfit = z, (z - y)[known].square().sum() / 2
    cost = misfit + strength / 2 * (w.square().sum() + x.square().sum())

    for gradient in torch.autograd.grad(cost, [w, b] if given else [w, x, b]):
        assert gradient.abs().max() < 1e-3
    torch.testing.assert_close(all_scores(model).double(), predicted, atol=1e-5, rtol=1e-5)
    assert recommender.metrics["epochs"] < model.max_epochs
    twin = recommender.recommend(history=ratings[ratings.user == 2].assign(user="twin"))
    if strength:
        np.testing.assert_allclose(twin.score, recommender.recommend(2).score, atol=0.02)
    liked, disliked = recommender.predict([(2, "film2"), (3, "film2")]).score
    assert liked > disliked


def test_hu2008():
    model = with_random_weights("hu2008", plays(density=0.5), regularization=2)
    model.on_fit_start()
    r, p, q = dense(model.data).float(), model.user_factors, model.item_factors
    expected = ((1 + 40 * r) * ((r > 0).float() - p @ q.T).square()).sum() + 2 * (p.square().sum() + q.square().sum())
    torch.testing.assert_close(model.loss(next(loader(model).batches(0))), expected)


def test_rendle2009():
    strengths = {"regularization": 0.1, "positive_regularization": 0.2, "negative_regularization": 0.3}
    model = with_random_weights("rendle2009", plays(), **strengths)
    [batch], p, q = loader(model).batches(0), model.user_factors, model.item_factors
    u, i, [j], x = batch.users, batch.positives, batch.negatives.T, p @ q.T
    penalty = 0.1 * p[u].square().sum() + 0.2 * q[i].square().sum() + 0.3 * q[j].square().sum()
    torch.testing.assert_close(model.loss(batch), -logsigmoid(x[u, i] - x[u, j]).sum() + penalty / 2)
    assert not model.settings.averaging
    assert preset("rendle2009")[1]["eval"]["monitor"] == "auc"


def test_koren2008():
    model = with_random_weights("koren2008", plays(density=0.5))
    r, p, q, y = dense(model.data).float(), model.user_factors, model.item_factors, model.space.set_factors
    rated, b_u, b_i = (r > 0).float(), model.user_biases[:, None], model.item_biases

    predicted = r[r > 0].mean() + b_u + b_i + (p + rated @ y / rated.sum(1, True).sqrt()) @ q.T
    factors = (p.square().sum(1) + rated @ y.square().sum(1))[:, None] + q.square().sum(1)
    costs = (r - predicted).square() + 0.005 * (b_u.square() + b_i.square()) + 0.015 * factors

    torch.testing.assert_close(all_scores(model), predicted)
    torch.testing.assert_close(model.loss(next(loader(model).batches(0))), costs[r > 0].sum() / 2)


def test_the_learning_rate_decays_after_each_epoch():
    name, settings = preset("koren2008")
    assert penchant.fit(name, plays(), epochs=4, **settings).model.learning_rate == pytest.approx(0.007 * 0.9**3)


def test_zheng2012():
    """Every term at once. Item 0 is the artist of items 1 to 3, and the times cover two days."""
    random, day = np.random.default_rng(0), 86_400
    rows = pd.DataFrame([(u, i) for u in range(6) for i in range(8) if (u + i) % 4], columns=["user", "item"])
    rows["rating"] = random.integers(0, 101, len(rows))
    rows["time"] = (
        20_000 * day + random.choice([0, day // 2, day + 1000], len(rows)) + random.integers(0, 400, len(rows))
    )
    artists = pd.DataFrame({"item": range(8), "artist": pd.array([None, 0, 0, 0, *[None] * 4], dtype="Int64")})
    tables = {"items": artists, "item_columns": {"parents": ["artist"], "shared_ids": True}}
    model = with_random_weights("zheng2012", rows, date_bins=2, date_knots=0, day_bins=2, neighbors=3, **tables)
    data, space = model.data, model.space
    r, t, rated = dense(data), dense(data, data.times), dense(data, torch.ones(len(data))) > 0
    r = (r - r[rated].min()) / (r[rated].max() - r[rated].min())
    deviations = r - ((r * rated).sum(1) / rated.sum(1))[:, None]
    y, local_y = space.set_factors.split(data.item_count)

    def weight(table, term, feature, owner=0, row=0, place=0):
        key = (list(space.terms).index(term) << 3 | feature) << KEY_BITS | owner << OWNER_BITS | row << BIN_BITS | place
        return getattr(space, f"{table}s")[getattr(space, f"{table}_keys").tolist().index(key)]

    def z(u, i):
        date = int(t[u, i] > t[rated].min() + day * 0.51)
        hours = int(t[u, i] % day >= day / 2)
        others = rated[u].clone()
        others[i] = False
        local = others & (t[u] // 60 == t[u, i] // 60)
        user = model.user_factors[u] + y[rated[u]].sum(0) / rated[u].sum().sqrt()
        user = user + local_y[local].sum(0) / local.sum().clamp(min=1).sqrt()
        user = (
            user + weight("factor", "date", 3, OF_USER, u, date) + weight("factor", "time_of_day", 1, OF_USER, u, hours)
        )
        item, total = model.item_factors[i], model.user_biases[u] + model.item_biases[i]
        total = total + weight("scalar", "date", 0, OF_USER, u, date) + weight("scalar", "date", 1, OF_ITEM, i, date)
        total = total + weight("scalar", "time_of_day", 0, OF_USER, u, hours)

        w, x_date = weight("factor", "time_factors", 0, OF_USER, u), weight("factor", "time_factors", 1, place=date)
        y_time = weight("factor", "time_factors", 2, place=hours)
        total = total + w @ x_date + w @ y_time + x_date @ y_time

        near = [(n, j) for n, j in enumerate(space.terms["neighbors"].neighbors[i].tolist()) if j >= 0 and rated[u, j]]
        for n, j in near:
            total = total + weight("scalar", "neighbors", 0, OF_ITEM, i, n) * deviations[u, j] / len(near) ** 0.5

        earlier, start = rated[u] & (t[u] < t[u, i]), t[u, i]
        for time in t[u, earlier].sort(descending=True).values:
            start = time if start - time < 300 else start
        if (run := earlier & (t[u] >= start)).any():
            total = total + weight("scalar", "session", 0) * (r[u, run].mean() - r[u, earlier].mean())

        level = int(i in (1, 2, 3))
        total = total + weight("scalar", "taxonomy", 2, OF_USER, u, level)
        if i <= 3:
            item, total = item + weight("factor", "taxonomy", 1), total + weight("scalar", "taxonomy", 0)
        if level and rated[u, 0]:
            total = total + weight("scalar", "taxonomy", 3, place=1 << 16) * deviations[u, 0]
        return total + user @ item

    low, high = data.values.aminmax()
    expected = torch.stack([low + (high - low) * z(u, i).sigmoid().float() for u, i in rated.nonzero().tolist()])
    torch.testing.assert_close(
        model.score_at(data.seen.rows, data.seen.indices, data.times), expected, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("strengths", [(0, 0), (0, 2), (2, 0)])
def test_als_solves_without_regularization(strengths):
    """User 0 has one rating, and so many best fits."""
    ratings = plays(density=0.6).tolil()
    ratings[0] = np.eye(1, 20) * 3
    settings = dict(zip(("regularization", "bias_regularization"), strengths, strict=True))
    model = penchant.fit("als", ratings.tocsr(), epochs=3, factors=2, **settings).model
    gradients = torch.autograd.grad(model.loss(next(loader(model).batches(0))), [model.user_factors, model.user_biases])
    assert max(each.abs().max() for each in gradients) < 0.01


@pytest.mark.parametrize("solver", ["cg", "exact"])
@pytest.mark.parametrize("factors", [4, 32])
def test_ials_solves_without_regularization(solver, factors):
    """With more factors than items, it can fit every pair."""
    model = penchant.fit("ials", plays(), epochs=30, factors=factors, regularization=0, solver=solver, cg_steps=8).model
    r, p, q = dense(model.data), model.user_factors.double(), model.item_factors.double()
    loss = ((1 + 10 * (r / model.settings.epsilon).log1p()) * ((r > 0).double() - p @ q.T).square()).sum()
    assert loss < 0.1 if factors == 32 else torch.autograd.grad(loss, p)[0].abs().max() < 0.5
