"""What every model must do. A config added to conf/model is tested here with no further work."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

import penchant
from penchant.conf.defaults import CONF, defaults
from penchant.datamodules.data.synthetic import generate
from penchant.models.base.abilities import described_by

SERVICE = generate(users=150, items=130, events=6000)
EVENTS = SERVICE.events().drop(columns="plays")
ITEMS = SERVICE.item_table().assign(title=lambda table: table["item"].str.upper())
TRAIN, LATER = EVENTS[EVENTS.index % 10 > 0], EVENTS[::10]
ANNS = TRAIN[TRAIN.user == "ann"]
UNSEEN = sorted(set(TRAIN["item"]) - set(ANNS["item"]))
NOW = float(ANNS.time.max() + 30)
MEMBERS = {
    "rankings": [{"model": "ials", "factors": 8}, "itemknn"],
    "ratings": [{"model": "bayes", "factors": 8, "samples": 4}, {"model": "mf", "factors": 8}],
}
NAMES = sorted({path.stem for path in (CONF / "model").glob("*.yaml")} - {"ensemble"})
NAMES += [f"ensemble of {kind}" for kind in MEMBERS] + ["ials with time", "itemknn with time"]


def train(name):
    settings = {"factors": 8} if defaults(f"model/{name.split()[0]}").get("factors") else {}
    labels = {"min_value": 3.5, "given_features": False} if name == "logistic" else {}
    settings |= {"half_life": "90d", "trend": 0.5, "trend_weight": 0.3} if name.endswith(" with time") else {}
    name, kind = name.removesuffix(" with time").partition(" of ")[::2]
    settings |= {"members": MEMBERS[kind], "candidates": 20, "blender": "meta", "blend_folds": 0} if kind else {}
    return penchant.fit(name, TRAIN, items=ITEMS, epochs=16, repeats=False, **settings, **labels)


@pytest.fixture(scope="module", params=NAMES)
def model(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("penchant.training.devices.has_gpu", lambda: False)
        return train(request.param)


def fades(model):
    """Whether its scores depend on everyone's recent rows."""
    return model.metrics["model"] in ("trending", "repeat") or model.metrics["settings"]["trend"]


def refuses(model, names, verb):
    """Whether the model is one that has no honest meaning for the verb, and says what to use instead."""
    if model.metrics["model"] not in names:
        return False
    with pytest.raises(penchant.InputError, match=r"ials|mf"):
        verb()
    return True


@pytest.mark.parametrize("time", [None, NOW])
def test_lists_are_the_best_unseen_items_by_predict(model, time):
    lists = model.recommend("ann", k=1000, time=time)
    assert list(lists.columns) == ["user", "rank", "item", "score", "source", "title"]
    assert set(lists["item"]) == set(model.items.text.to_pylist()) - set(ANNS["item"])
    assert lists["rank"].tolist() == list(range(1, len(lists) + 1))
    assert lists.score.is_monotonic_decreasing
    assert lists.title.equals(lists["item"].str.upper())
    pairs = lists[["user", "item"]] if time is None else lists[["user", "item"]].assign(time=time)
    if time is None or not fades(model):
        np.testing.assert_allclose(model.predict(pairs).score, lists.score, atol=1e-4)


def test_filters_combine(model):
    allow = [*UNSEEN[:4], ANNS["item"].iloc[0], "no such item"]
    ranked = model.recommend("ann", k=1000, exclude_seen=False)["item"]
    assert (
        model.recommend("ann", allow=allow, deny=UNSEEN[0])["item"].tolist()
        == ranked[ranked.isin(UNSEEN[1:4])].tolist()
    )
    assert len(model.recommend("ann", allow=allow, exclude_seen=False)) == 5
    with pytest.raises(penchant.InputError, match="allow leaves no item"):
        model.recommend("ann", allow=[])
    assert set(model.recommend("stranger", allow=allow[:2])["item"]) == set(allow[:2])


def test_a_list_does_not_depend_on_its_batch(model):
    everyone = model.recommend(k=3)
    assert_frame_equal(pd.concat(model.recommend_in_batches(k=3, rows_at_once=100), ignore_index=True), everyone)
    assert_frame_equal(model.recommend("bo", k=3), everyone[everyone.user == "bo"].reset_index(drop=True))


def test_unknown_ids_get_a_labelled_fallback(model):
    first, second = model.recommend("stranger"), model.recommend(12345)
    assert first["item"].equals(second["item"])
    assert set(first.source) <= {"trending", "popular", "item mean"}
    np.testing.assert_allclose(model.predict(first[["user", "item"]]).score, first.score)
    assert (
        len(set(model.predict([("ann", UNSEEN[0]), ("stranger", UNSEEN[0]), ("ann", "?"), ("stranger", "?")]).source))
        == 4
    )


def test_a_history_serves_a_new_user_like_their_twin_and_changes_nothing(model):
    busiest = TRAIN.user.value_counts().index[5]
    history, before = TRAIN[TRAIN.user == busiest].assign(user="twin"), model.recommend(k=2)
    if refuses(model, ["popular"], lambda: model.recommend(history=history)):
        return
    theirs, twins = model.recommend(busiest, k=1000), model.recommend(history=history, k=1000)
    assert set(twins["item"]) == set(theirs["item"])
    assert set(twins.source) - {"features"} == {"model"}
    assert twins.set_index("item").score.corr(theirs.set_index("item").score) > 0.8
    assert_frame_equal(model.recommend(k=2), before)
    assert "model" not in set(model.recommend(history=history.assign(item="no such item")).source)


def test_contributions_add_up(model):
    if refuses(model, ["ensemble"], lambda: model.explain("ann", UNSEEN[0])):
        return
    parts = model.explain("ann", UNSEEN[0], time=NOW)
    score = model.recommend("ann", allow=UNSEEN[0], time=NOW).score.item()
    total, scale = parts.contribution.sum(), getattr(model.model, "scale", None)
    if scale is not None:
        total = (
            float(scale.ratings(torch.tensor(total)))
            if scale.sigmoid
            else np.clip(total, float(scale.low), float(scale.high))
        )
    assert total == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize("side", ["item", "user"])
def test_similar_is_by_cosine_weighted_by_support(model, side):
    ids, asked = (model.items, UNSEEN[0]) if side == "item" else (model.users, "ann")
    if refuses(model, ["popular", "trending", "repeat", "bias"], lambda: model.similar(**{side: asked})):
        return
    if model.metrics["model"] in ("itemknn", "ease"):  # they keep lists of items, which their own tests check
        if side == "user":
            assert refuses(model, ["itemknn", "ease"], lambda: model.similar(user=asked))
            return
        found, users = model.similar(asked, k=5), TRAIN.groupby("item").user.agg(set)
        assert len(found) == 5 and asked not in set(found["item"]) and found.score.is_monotonic_decreasing
        assert all(users[asked] & users[item] for item in found["item"][:3])
        return
    found, embeddings = model.similar(**{side: asked}, k=5), model.model.embeddings(side).detach()
    cosines = torch.cosine_similarity(embeddings, embeddings[ids.find([asked])])
    data, ranking = model.model.data, model.model.feedback == "implicit"
    rows = data.positives if ranking else data.seen
    if side == "user" or data.metadata.features is None:
        support = rows.counts if side == "user" else rows.indices.bincount(minlength=len(ids))
        described = described_by(model.model, side) if data.features(side) else None
        cosines *= ((support + 5 * (0 if described is None else described)) / 10).clamp(max=1)
    assert asked not in found[side].tolist()
    np.testing.assert_allclose(found.score, cosines[ids.find(found[side].tolist())], atol=1e-5)
    assert (cosines > found.score.min() + 1e-5).sum() <= 5


def test_evaluate_drops_rows_that_were_trained_on(model):
    metrics = model.evaluate(LATER)
    share = {"repeat_share": 7 / (len(LATER) + 7)} if model.model.feedback == "implicit" else {}
    assert model.evaluate(pd.concat([LATER, TRAIN[:7]])) == metrics | {"repeats_dropped": 7} | share
    assert np.isfinite(list(metrics.values())).all()


def test_an_update_takes_new_rows_users_and_items(model):
    rows = pd.concat([LATER, ANNS.assign(user="twin"), ANNS[:1].assign(item="new song")])
    if refuses(model, ["popular"], lambda: model.update(rows)):
        return
    before, newer = model.predict(TRAIN).score, model.update(rows)
    assert len(newer.model.data) == len(TRAIN) + len(rows)
    assert set(newer.predict([("twin", "new song")]).source) == {"model"}
    assert newer.predict(TRAIN).score.corr(before) > 0.9
    assert model.predict(TRAIN).score.equals(before)


def test_forgetting_removes_a_user_and_leaves_the_others_as_they_were(model, tmp_path):
    user = model.users.text[-1].as_py()
    model.forget([user, "ann"]).save(tmp_path / "smaller")
    smaller, others = penchant.load(tmp_path / "smaller"), TRAIN[~TRAIN.user.isin([user, "ann"])]
    assert user.encode() not in (tmp_path / "smaller").read_bytes()
    assert len(smaller.model.data) == len(others)
    assert "model" not in set(smaller.recommend("ann").source)
    if model.metrics["model"] != "popular" and not fades(model) and not getattr(model.model, "time_features", None):
        sizes = [sum(map(torch.numel, each.model.parameters())) for each in (smaller, model)]
        assert sizes[0] < sizes[1] or sizes == [0, 0] or model.metrics["model"] == "sasrec"  # no weights of a user
        np.testing.assert_allclose(smaller.predict(others).score, model.predict(others).score, atol=1e-5)


def test_a_forgotten_item_is_gone_from_the_file_and_from_every_answer(model, tmp_path):
    listed = model.recommend("ann", k=1000, exclude_seen=False)["item"]
    item = next(each for each in listed if ITEMS.to_csv().count(each) == 1)  # no other item names it as a parent
    model.forget(items=item).save(tmp_path / "smaller")
    smaller = penchant.load(tmp_path / "smaller")
    assert item.lower().encode() not in (tmp_path / "smaller").read_bytes().lower()
    assert len(smaller.model.data) == (TRAIN["item"] != item).sum()
    lists = smaller.recommend(["ann", "stranger"], k=1000, exclude_seen=False)
    assert set(lists["item"]) == set(listed) - {item} and lists["item"].notna().all()
    assert smaller.predict([("ann", item)]).source.item() != "model"


def test_an_audience_is_the_best_users_by_predict(model):
    others = sorted(set(TRAIN.user) - set(TRAIN.user[TRAIN["item"] == UNSEEN[0]]))
    scores = model.predict([(user, UNSEEN[0]) for user in others]).query("source == 'model'").set_index("user").score
    audience = model.audience(UNSEEN[0].upper(), k=7)
    np.testing.assert_allclose(audience.score, scores.nlargest(7), atol=1e-5)
    np.testing.assert_allclose(audience.score, scores[audience.user], atol=1e-5)


def test_exported_vectors_rank_alike_in_faiss(model, tmp_path):
    if refuses(
        model, ["neighbors", "svdfeature", "itemknn", "ease", "repeat", "ensemble"], lambda: model.export(tmp_path)
    ):
        return
    model.export(tmp_path)
    users, items = (pd.read_parquet(tmp_path / f"{side}s.parquet").set_index(side).vector for side in ("user", "item"))
    index = faiss.IndexFlatIP(len(items.iloc[0]))
    index.add(np.stack(items))
    products, _ = index.search(np.stack(users[["ann"]]), 10)
    ours = model.recommend("ann", exclude_seen=False)
    np.testing.assert_allclose(np.stack(items[ours["item"]]) @ users["ann"], products[0], atol=1e-5)
    np.testing.assert_allclose(
        (model.model.vectors().link or torch.clone)(torch.from_numpy(products[0])), ours.score, atol=1e-4
    )


def test_a_saved_model_answers_the_same(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    loaded = penchant.load(tmp_path)
    assert_frame_equal(loaded.recommend(k=3, time=NOW), model.recommend(k=3, time=NOW))
    assert loaded.inspect() == model.inspect()
    assert "history" in loaded.inspect()["personal_data"]


def test_threads_and_forks(model, tmp_path):
    model.save(tmp_path)
    loaded, users = penchant.load(tmp_path), sorted(set(TRAIN.user))[:12]
    with ThreadPoolExecutor(4) as pool:
        assert_frame_equal(pd.concat(pool.map(loaded.recommend, users), ignore_index=True), model.recommend(users))
    expected, context = loaded.predict(pd.concat([TRAIN] * 20)), multiprocessing.get_context("fork")
    child = context.Process(
        target=lambda: assert_frame_equal(loaded.predict(pd.concat([TRAIN] * 20)), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
