import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import penchant
from penchant.datamodules.data.demo import play_log
from penchant.models import Ensemble
from penchant.models.ensemble.blender import Blender, BlendRows
from penchant.training import blending
from tests.support import dataset, pairs, same_weights

RANKERS = [{"model": "ials", "factors": 8}, "itemknn", "popular"]
RATERS = [{"model": "als", "factors": 8}, "bias"]


@pytest.mark.parametrize("kind", [HistGradientBoostingClassifier, HistGradientBoostingRegressor])
def test_kept_trees_predict_as_scikit_learn_does(kind, backend):
    inputs, blender = torch.randn(700, 4).round(decimals=1), Blender()
    blender.weights = torch.tensor([1.0, -2, 0.5])
    rows = torch.column_stack([blender.line(inputs), inputs]).numpy()
    booster = kind(max_iter=12, max_depth=5).fit(rows, inputs[:, 2] * inputs[:, 3] + inputs[:, 0] > 0)
    expected = getattr(booster, "decision_function", booster.predict)(rows)
    np.testing.assert_allclose(blender.take_trees(booster, 12, carry=False)(inputs, None), expected, atol=1e-5)


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_network_learns_a_product_that_the_line_cannot(is_binary):
    inputs = torch.randn(21_000, 3)
    truth = inputs[:, 0] + inputs[:, 1] * inputs[:, 2]
    rows = BlendRows(inputs, truth.sigmoid().bernoulli() if is_binary else truth, torch.arange(21_000))
    blender, errors = Blender().fit_line(training := rows.where(slice(1000, None)), 3, is_binary), []
    for fit in (lambda: blender, lambda: blender.fit_network(training, is_binary, seed=0)):
        errors.append((fit()(inputs[:1000], None) - truth[:1000]).square().mean())
    assert errors[1] < 0.3 * errors[0]


@pytest.mark.parametrize("members", [RANKERS, RATERS])
def test_a_network_that_is_asked_for_is_kept_and_saved(members, ratings, tmp_path):
    model = penchant.fit("ensemble", ratings, members=members, blender="network", epochs=2, blend_folds=0, trees=2)
    model.save(tmp_path / "model.safetensors")
    loaded = penchant.load(tmp_path / "model.safetensors")
    assert loaded.model.blender.network.is_fitted
    np.testing.assert_array_equal(loaded.recommend("ann").score, model.recommend("ann").score)


@pytest.mark.parametrize(("members", "split"), [(RANKERS, "last"), (RATERS, "random"), (RATERS, "users")])
def test_the_blender_learns_only_from_rows_that_its_members_never_saw(members, split, ratings, monkeypatch):
    blend_rows, sizes = blending.blend_rows_of, []

    def watched(ensemble, held_out, seed):
        assert not any(pairs(member.data) & pairs(held_out.rows) for member in ensemble.listed)
        assert not pairs(ensemble.meta.data) & pairs(held_out.rows)
        sizes.append(len(held_out.rows))
        return blend_rows(ensemble, held_out, seed)

    monkeypatch.setattr(blending, "blend_rows_of", watched)
    metrics = penchant.fit("ensemble", ratings, members=members, split=split, candidates=30, trees=30).metrics
    assert len(sizes) == (6 if split == "random" else 1)
    tested = {name: next(iter(each["test"].values())) for name, each in metrics["blends"].items() if "test" in each}
    best_member, *blends = tested.values()
    assert list(tested)[1:] == ["linear", "trees", "trees with meta-features"]
    assert split != "random" or blends[-1] < best_member


def test_a_blend_beats_members_that_each_know_a_part():
    """`repeat` knows what users come back to, and `itemknn` what they try next."""
    settings = {"repeats": True, "refit": False, "half_life": False, "trend": False}
    log, members = play_log(users=500, items=260, plays=12_000), ["repeat", "itemknn"]
    alone = [penchant.fit(name, log, **settings).metrics["test"]["ndcg@10"] for name in members]
    blended = penchant.fit("ensemble", log, members=members, candidates=30, trees=30, **settings)
    assert blended.metrics["test"]["ndcg@10"] > 1.15 * max(alone)


def test_the_test_file_changes_nothing_in_it(ratings):
    settings = {"members": RATERS, "epochs": 3, "blend_folds": 0, "trees": 10}
    first, second = (penchant.fit("ensemble", ratings[::2], test_path=ratings[n::4], **settings) for n in (1, 3))
    assert same_weights(first, second)


def test_the_usual_members_follow_the_kind_of_feedback(listens, ratings):
    labels = ratings.assign(rating=ratings.rating > 3).rename(columns={"rating": "value"})
    tables = listens, listens[["user", "item"]], ratings, ratings.rename(columns={"rating": "value"}), labels
    assert [dataset(table, "ensemble").feedback for table in tables] == [*["implicit"] * 2, *["ratings"] * 2, "labels"]
    assert dataset(ratings, "ensemble", min_value=4).feedback == "implicit"
    model = penchant.fit("ensemble", labels[:3000], epochs=10, trees=5)
    assert [member.name for member in model.model.listed] == ["bayes", "logistic"]
    assert model.predict(labels[:3000]).score.groupby(labels.value[:3000]).mean().diff()[True] > 0.1


def test_with_too_few_rows_the_members_are_averaged(five_films, caplog):
    model = penchant.fit("ensemble", five_films[0], members=RATERS)
    assert isinstance(model.model, Ensemble) and "averaged" in caplog.text
    alone = [penchant.fit(name, five_films[0], **more) for name, more in (("als", {"factors": 8}), ("bias", {}))]
    expected = np.mean([each.predict(five_films[0]).score for each in alone], 0)
    np.testing.assert_allclose(model.predict(five_films[0]).score, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("members", "message"),
    [(["ials", "mf"], "one kind"), (["ensemble"], "another model"), ([{"model": "ials", "factor": 3}], "factors")],
)
def test_bad_members_are_named(members, message, ratings):
    with pytest.raises(penchant.InputError, match=message):
        penchant.fit("ensemble", ratings, members=members)


def test_a_count_floor_hides_how_rare_an_item_is(listens):
    counts = penchant.fit("ensemble", listens, members=["popular"], count_floor=10, trees=2).model.meta.items[:, 0]
    expected = listens["item"].value_counts()
    assert expected.min() < 10 and sorted(counts.tolist()) == sorted(expected.clip(lower=10))


def test_sasrec_is_a_usual_member_for_sequences(ratings, write):
    steps = ratings.assign(item=ratings["item"].factorize()[0].astype(str)).sort_values("time").groupby("user").tail(8)
    lines = (f"u{n} {' '.join(items)}\n" for n, (_, items) in enumerate(steps.groupby("user")["item"]))
    fit = penchant.fit("ensemble", write("".join(lines)), format="sequences", epochs=1, trees=2, candidates=10)
    assert "sasrec" in [member.name for member in fit.model.listed]
    assert set(fit.recommend(history=["3", "5"])["source"]) == {"model"}
