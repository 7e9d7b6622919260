import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import penchant
from penchant.datamodules.data.synthetic import Effects, generate
from penchant.kernels.dense import dense_top_k
from penchant.models.base.ranker import Ranker
from penchant.models.terms import Query, Term
from tests.support import loader, same_weights, untrained

TERMS = list(Term.registry)
SMALL = generate(users=12, items=39, events=900, seed=1)
STRENGTHS = {"regularization": 0.05, "bias_regularization": 0.1, "term_regularization": 0.4}


def small_model(terms, ratings=None, **settings):
    events = SMALL.events().drop(columns="plays")
    events["time"] = events.time // 20 * 20  # some ratings tie
    ratings = events.rating if ratings is None else ratings
    users = events[["user"]].drop_duplicates().assign(age=range(12))
    tables = {"items": SMALL.item_table(), "users": users}
    if "context" in terms:
        events["device"], tables["columns"] = events.index % 3, {"context": "device"}
    return untrained("svdfeature", events.assign(rating=ratings), terms=terms, factors=8, **tables, **settings)


def assert_kernel_equals_autograd(fused, backend):
    """With sets, Numba takes a whole batch in one call, so that its lazy sums are held to plain steps."""
    for weights in fused.parameters():
        if weights.requires_grad:
            torch.nn.init.normal_(weights, std=0.2)
    reference, start = copy.deepcopy(fused), copy.deepcopy(fused.state_dict())
    fused.on_fit_start()
    [batch] = loader(fused).batches(epoch=0)
    examples = [batch[torch.tensor([n])] for n in range(0, len(batch), 1 if backend == "numba" else len(batch) // 10)]
    with torch.no_grad():
        for part in [batch] if fused.examples_of(batch)[0].sets and backend == "numba" else examples:
            fused.fused_step(part)
    optimizer = torch.optim.SGD(reference.parameters(), lr=fused.settings.learning_rate)
    for example in examples:
        optimizer.zero_grad()
        reference.loss(example).backward()
        optimizer.step()
    torch.testing.assert_close(fused.state_dict(), reference.state_dict(), atol=1e-4, rtol=1e-3)
    for name, weights in fused.named_parameters():
        assert not (weights.requires_grad and weights.numel() and torch.equal(weights, start[name])), name


@pytest.mark.parametrize("terms", [[], *([term] for term in TERMS), TERMS], ids="+".join)
def test_the_kernel_equals_autograd(terms, backend):
    assert_kernel_equals_autograd(small_model(terms, learning_rate=0.3, **STRENGTHS), backend)


def test_the_kernel_equals_autograd_with_the_other_settings(backend):
    settings = {
        "link": "identity",
        "date_knots": 0,
        "neighbor_half_life": 100,
        "similarity": "cosine",
        "local_window": 10**7,
    }
    assert_kernel_equals_autograd(small_model(TERMS, learning_rate=0.02, **STRENGTHS, **settings), backend)


@pytest.mark.parametrize(("name", "given"), [("cf", False), ("logistic", False), ("logistic", True)])
def test_the_kernel_equals_autograd_for_cf_and_logistic(name, given, five_films, backend):
    ratings, films = five_films
    assert_kernel_equals_autograd(
        untrained(name, ratings, min_value=3, items=films if given else None, factors=8), backend
    )


NONE = Effects(taste=0, family=0, affinity=0, choice=0, drift=0, time_of_day=0, mood=0, occasion=0)
PLANTED = {
    "neighbors": "affinity",
    "implicit": "choice",
    "local_implicit": "occasion",
    "date": "drift",
    "time_of_day": "time_of_day",
    "time_factors": "time_of_day",
    "session": "mood",
    "taxonomy": "family",
}


def rmse(term, effects, items=1300):
    service = generate(users=1000, items=items, events=50_000, effects=effects)
    fit = penchant.fit(
        "mf",
        service.events().drop(columns="plays"),
        items=service.item_table(),
        terms=term,
        split="random",
        factors=8,
        refit=False,
    )
    return fit.metrics["test"]["rmse"]


@pytest.fixture(scope="module")
def rmse_with_nothing_to_find():
    return rmse([], NONE)


@pytest.mark.parametrize("term", PLANTED)
def test_a_term_finds_its_planted_effect_and_does_no_harm_without_it(term, rmse_with_nothing_to_find):
    planted = replace(NONE, **{PLANTED[term]: 0.7})
    # A minute's few ratings say little until items are well known, and a family says most about rarely rated items.
    items = {"local_implicit": 520, "taxonomy": 3900}.get(term, 1300)
    assert rmse([term], planted, items) < 0.99 * rmse([], planted, items)
    assert rmse([term], NONE) < 1.01 * rmse_with_nothing_to_find


def test_a_rating_reaches_its_own_features_only_through_the_users_constant_mean():
    """Each rating is changed in turn, with the user's mean held still."""
    model = small_model(["neighbors", "session", "taxonomy"])
    data, checked = model.data, 0
    for entry in range(len(data)):
        user = data.seen.rows[entry : entry + 1]
        query = Query(user, data.seen.indices[entry : entry + 1], data.times[entry : entry + 1])
        for term in model.space.listed:
            before = [feature.values for feature in term.features(query)]
            means, altered = term.user_means, copy.copy(term)
            vars(altered)["user_means"] = means
            vars(altered).pop("timeline", None)
            for name in ("ratings", "deviations"):
                vars(altered)[name] = getattr(term, name).index_add(0, torch.tensor([entry]), torch.tensor([9.0]))
            altered.data = replace(data, values=data.values.index_add(0, torch.tensor([entry]), torch.tensor([9.0])))
            torch.testing.assert_close([feature.values for feature in altered.features(query)], before)
            checked += sum(map(len, before))
    assert checked > len(data)


def test_the_session_feature_by_hand():
    frame = pd.DataFrame({"user": 0, "item": range(5), "rating": [1, 5, 3, 5, 1], "time": [0, 1000, 1100, 1100, 1350]})
    [term] = untrained("mf", frame, terms=["session"]).space.listed
    times = torch.tensor([0, 1000, 1100, 1350, 1700, np.nan], dtype=torch.float64)
    [mood] = term.features(Query(torch.zeros(6).int(), torch.zeros(6).int(), times))
    assert mood.examples.tolist() == [2, 3]
    assert (mood.values / mood.values[0]).tolist() == pytest.approx([1, (13 / 3 - 14 / 4) / (5 - 3)])


def test_held_out_ratings_change_no_prediction(ratings, service):
    held_out = ratings.index % 10 == 0
    settings = {"items": service.item_table(), "factors": 8, "deterministic": True}
    one, other = (
        penchant.fit("svdfeature", ratings[~held_out], test_path=ratings[held_out].assign(rating=stars), **settings)
        for stars in (1.0, 9.0)
    )
    assert same_weights(one, other)
    pd.testing.assert_frame_equal(one.predict(ratings[held_out]), other.predict(ratings[held_out].assign(rating=0)))


def test_a_prediction_ignores_the_rest_of_its_call_and_times_outside_take_the_nearest_bin(ratings, service):
    model = penchant.fit("svdfeature", ratings, items=service.item_table(), factors=8, epochs=3)
    pairs = ratings.sample(40, random_state=0).assign(item=ratings["item"].sample(40, random_state=1).to_numpy())
    alone = [model.predict(pairs[n : n + 1]).score.item() for n in range(40)]
    np.testing.assert_allclose(model.predict(pairs).score, alone, atol=1e-5)
    later, much_later = (model.predict(pairs.assign(time=2 * 10**9 + days * 86_400)).score for days in (0, 5000))
    assert later.equals(much_later)


def test_unlabeled_pairs_inform_the_implicit_term():
    service = generate(users=4000, items=520, events=120_000, effects=replace(NONE, choice=0.7))
    events = service.events()[["user", "item", "rating"]]
    labelled = events.index % 6 == 0
    without, informed = (
        penchant.fit("svdpp", events[labelled], unlabeled=extra, factors=8, refit=False).metrics["test"]["rmse"]
        for extra in (None, events[~labelled])
    )
    assert informed < without


def test_a_parameter_exists_only_for_the_bins_that_occur():
    model = small_model(["time_of_day"], day_bins=86_400)
    assert len(model.space.scalars) == len(model.space.factors) <= len(model.data)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": ["date"]}, "date term needs a time column"),
        ({"terms": ["taxonomy"]}, "data.items"),
        ({"terms": ["sesion"]}, "Did you mean session"),
        ({"learning_rate": 1000}, "diverged"),
        ({"link": "identity", "learning_rate": 1}, "diverged"),
    ],
)
def test_what_cannot_be_done_is_named(ratings, settings, message):
    with pytest.raises(penchant.InputError, match=message):
        penchant.fit("mf", ratings.drop(columns="time"), factors=8, **settings)


def test_threads_that_share_rows_learn_as_well_as_one(ratings, service, monkeypatch):
    monkeypatch.setattr("penchant.kernels.cpu.feature_sgd.MIN_THREADED", 0)
    monkeypatch.setattr("penchant.kernels.cpu.feature_rows.HOT_STEPS", 200)
    settings = {"items": service.item_table(), "test_path": ratings[::10], "factors": 8, "epochs": 40}
    one, two = (
        penchant.fit("svdfeature", ratings[ratings.index % 10 > 0], threads=threads, **settings) for threads in (1, 2)
    )
    assert not same_weights(one, two)
    assert two.metrics["test"]["rmse"] == pytest.approx(one.metrics["test"]["rmse"], rel=0.02)


def test_features_built_for_each_batch_give_the_same_model(ratings, service, monkeypatch):
    settings = {"items": service.item_table(), "factors": 8, "epochs": 2}
    kept = penchant.fit("svdfeature", ratings, **settings)
    monkeypatch.setattr("penchant.models.terms.feature_space.KEPT_FEATURES", 0)
    monkeypatch.setattr("penchant.models.terms.feature_space.ROWS_AT_ONCE", 300)
    streamed = penchant.fit("svdfeature", ratings, **settings)
    torch.testing.assert_close(streamed.model.state_dict(), kept.model.state_dict())


@pytest.mark.parametrize("terms", [["neighbors"], ["taxonomy"], ["neighbors", "taxonomy", "date"]])
def test_top_k_with_pair_terms_is_that_of_scoring_every_item(terms, ratings, service):
    model = penchant.fit("mf", ratings, items=service.item_table(), terms=terms, neighbors=5, factors=8, epochs=2).model
    model.space.scalars.data.normal_()  # so that the terms decide the order
    users, allowed, ranker = torch.arange(200).int(), torch.rand(model.data.item_count) < 0.7, Ranker(model)
    assert model.pair_reach() is not None
    expected = dense_top_k(ranker.score_all(users), 8, model.data.seen.take(users)[0], allowed)
    torch.testing.assert_close(ranker.top_k(users, 8, model.data.seen, allowed)[1], expected[1])


def test_a_history_is_scored_with_its_own_ratings_of_neighbors(ratings):
    model = penchant.fit("neighbors", ratings, factors=8, epochs=2)
    model.model.space.scalars.data.normal_()
    first, second = (ratings[ratings.user == user] for user in ("bo", "zoe"))
    together = model.recommend("zoe", history=pd.concat([first, second]))
    pd.testing.assert_frame_equal(together, model.recommend(history=second), atol=1e-4)
