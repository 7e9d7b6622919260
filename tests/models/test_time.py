"""Recency, trend and repeats, against sums written out in pandas."""

import numpy as np
import pandas as pd
import pytest

import penchant
from penchant.datamodules.data.demo import play_log
from tests.support import same_weights

DAY = 86_400
LOG = play_log(users=500, items=260, plays=12_000)
RATED = LOG.assign(rating=1 + LOG.index % 5)
END = LOG.time.max()


def scores(lists):
    return lists.set_index("item").score


def same_lists(ours, theirs):
    return ours["item"].equals(theirs["item"]) and np.allclose(ours.score, theirs.score, rtol=1e-4, atol=0)


@pytest.mark.parametrize("time", [None, END - 100 * DAY, END + 14 * DAY])
def test_trending_is_each_items_faded_count_up_to_the_time(time):
    now = time or END
    rows = LOG[LOG.time <= now]
    expected = (0.5 ** ((now - rows.time) / (7 * DAY))).groupby(rows["item"]).sum().nlargest(10)
    model = penchant.fit("trending", LOG, half_life="1w", epochs=1)
    found = scores(model.recommend("ann", exclude_seen=False, time=time))
    assert found.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert model.recommend("stranger", time=time)["item"].tolist() == found.index.tolist()


def test_one_date_far_in_the_future_does_not_stop_the_clock():
    stray = pd.DataFrame({"user": ["bo"], "item": ["typo"], "time": [END + 3650 * DAY]})
    lists = [
        penchant.fit("trending", rows, half_life=7, epochs=1).recommend("x") for rows in (LOG, pd.concat([LOG, stray]))
    ]
    assert lists[0]["item"].equals(lists[1]["item"])


def test_repeat_is_the_users_own_faded_count_and_survives_an_update(tmp_path):
    theirs = LOG[LOG.user == (busiest := LOG.user.mode()[0])]
    expected = (0.5 ** ((theirs.time.max() - theirs.time) / (30 * DAY))).groupby(theirs["item"]).sum()
    penchant.fit("repeat", LOG[::2], half_life=30, epochs=1).save(tmp_path)
    model = penchant.load(tmp_path).update(LOG[1::2])
    for lists in (model.recommend(busiest, k=5), model.recommend(history=theirs, k=5)):
        np.testing.assert_allclose(scores(lists), expected.nlargest(5), atol=2e-3)


def test_trend_scales_each_score_by_the_items_lift():
    plain, lifted = (
        scores(penchant.fit("ials", LOG, factors=8, epochs=3, trend=power, trend_half_life="5d").recommend("ann", 999))
        for power in (0, 0.5)
    )
    recent, always = (0.5 ** ((END - LOG.time) / (5 * DAY))).groupby(LOG["item"]).sum(), LOG["item"].value_counts()
    lifts = (recent / recent.sum() * len(LOG) + 10) / (always + 10)
    np.testing.assert_allclose(lifted, (plain * lifts**0.5)[lifted.index], atol=1e-5)


@pytest.mark.parametrize("name", ["ials", "itemknn"])
def test_the_last_item_of_a_history_counts_most(name):
    model = penchant.fit(name, LOG.assign(time=LOG.groupby("user").time.rank() - 1), half_life=0.3, epochs=5)
    first, second = LOG["item"].value_counts().index[[0, 40]]

    def listed(*history):
        return set(model.recommend(history=list(history), deny=[first, second])["item"])

    assert len(listed(first, second) & listed(second)) > len(listed(second, first) & listed(second))


def test_recent_interests_give_way_to_lasting_ones():
    faded, plain = (penchant.fit("ials", LOG, factors=8, epochs=3, half_life=each) for each in ("10d", False))
    assert not faded.recommend("ann")["item"].equals(plain.recommend("ann")["item"])
    pd.testing.assert_frame_equal(faded.recommend("ann", time=END + 999 * DAY), plain.recommend("ann"), atol=1e-5)


def test_validation_picks_what_helps_and_new_users_get_what_is_trending():
    timed, plain = (penchant.fit("ials", LOG, factors=16, **off) for off in ({}, {"trend": False, "half_life": False}))
    assert timed.metrics["split"] == "time" and timed.metrics["baseline_model"] in ("trending", "popular")
    assert timed.metrics["test"]["ndcg@10"] > 1.1 * plain.metrics["test"]["ndcg@10"]
    assert timed.metrics["settings"]["trend"] or timed.metrics["settings"]["trend_weight"]
    assert [set(each.recommend("stranger").source) for each in (timed, plain)] == [{"trending"}, {"popular"}]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ials", {"factors": 8}),
        ("ensemble", {"members": ["itemknn", "trending", "repeat"], "trees": 10, "candidates": 20}),
    ],
)
def test_changing_the_future_changes_nothing_in_the_model(name, settings):
    is_future = LOG.time > END - 30 * DAY
    other = LOG.assign(
        item=LOG["item"].where(~is_future, np.roll(LOG["item"][is_future].reindex(LOG.index).bfill().ffill(), 50))
    )
    other = pd.concat([other, LOG[is_future].assign(time=END)])  # so that both have the same ids
    first, second = (
        penchant.fit(name, rows, holdout="30d", repeats=True, refit=False, **settings) for rows in (LOG, other)
    )
    assert first.metrics["test"]["ndcg@10"] != second.metrics["test"]["ndcg@10"]
    assert same_weights(first, second) and first.metrics["val"] == second.metrics["val"]
    pd.testing.assert_frame_equal(first.recommend(k=3), second.recommend(k=3))


def test_repeats_are_hits_and_are_reported_apart():
    model = penchant.fit("repeat", LOG, holdout="30d", refit=False)
    test, (past, future) = model.metrics["test"], (rows for _, rows in LOG.groupby(LOG.time > END - 30 * DAY))
    pairs = (
        future[["user", "item"]]
        .drop_duplicates()
        .merge(past[["user", "item"]].drop_duplicates(), how="left", indicator=True)
    )
    assert test["repeat_share"] == pytest.approx((pairs._merge == "both").mean())
    assert test["repeats/ndcg@10"] > test["ndcg@10"] > test["new_items/ndcg@10"]
    assert test["cold_users"] == len(set(future.user) - set(past.user)) and "new_users/ndcg@10" in test
    assert model.evaluate(future) == pytest.approx(test)


def test_the_test_knows_the_validation_item():
    """Each user walks round a ring of items, so the next item always follows the last."""
    rows = pd.DataFrame([(user, (7 * user + step) % 200, step) for user in range(400) for step in range(6)])
    rows.columns = ["user", "item", "time"]
    model = penchant.fit("itemknn", rows, holdout=1, refit=False)
    assert model.metrics["split"] == "last" and model.metrics["test"]["recall@10"] > 0.95
    assert model.evaluate(rows[rows.time == 5])["ndcg@10"] == pytest.approx(model.metrics["test"]["ndcg@10"])


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ials", {"half_life": "soon"}, "as in 7d"),
        ("ials", {"half_life": 3, "columns": {"time": False}}, "needs times"),
        ("ials", {"trend": False, "trend_weight": 1}, "no effect"),
        ("ials", {"holdout": "7d", "split": "last"}, "needs data.split=time"),
        ("ials", {"holdout": "9y"}, "shorter period"),
        ("ials", {"repeats": True, "split": "random"}, "needs times or an order"),
        ("mf", {"trend": 0.5}, "for ranking models"),
    ],
)
def test_a_setting_that_cannot_act_is_refused(name, settings, message):
    with pytest.raises(penchant.InputError, match=message):
        penchant.fit(name, RATED, **settings)


@pytest.mark.parametrize(
    ("name", "rows", "warning"),
    [
        ("trending", LOG, ""),
        ("repeat", LOG, "only the list for strangers"),
        ("ials", LOG, "only the list for strangers: this model has no recency or trend"),
        ("popular", LOG, "not used"),
        ("mf", RATED, "not used: this model has no term"),
        ("svdfeature", RATED, ""),
        ("trending", LOG.drop(columns="time"), "no dates"),
        ("trending", LOG.assign(time=LOG.groupby("user").time.rank() - 1), "no dates"),
    ],
)
def test_a_time_that_cannot_act_is_not_ignored_in_silence(name, rows, warning, caplog):
    model = penchant.fit(name, rows, epochs=1)
    caplog.clear()
    earlier = model.recommend("ann", time=END - 100 * DAY)
    assert warning in caplog.text
    assert same_lists(earlier, model.recommend("ann")) == bool(warning) == ("The time" in caplog.text)


@pytest.mark.parametrize(
    ("name", "settings", "warning"),
    [
        ("ials", {"half_life": 20}, ""),
        ("ials", {"trend": 0.5}, ""),
        ("ials", {"trend": False}, "not used"),
        ("trending", {"half_life": False}, "only the list for strangers"),
    ],
)
def test_the_settings_decide_whether_a_time_acts(name, settings, warning, caplog):
    model = penchant.fit(name, LOG, epochs=1, **settings)
    caplog.clear()
    midway = LOG.time[LOG.user == "ann"].median()
    earlier, latest = (model.recommend(["ann", "stranger"], time=time) for time in (midway, None))
    assert warning in caplog.text
    assert same_lists(earlier[:10], latest[:10]) == bool(warning) == ("The time" in caplog.text)
    assert same_lists(earlier[10:], latest[10:]) == (warning == "not used")


def test_the_times_of_pairs_are_not_ignored_in_silence(caplog):
    model = penchant.fit("mf", RATED, epochs=1)
    with caplog.at_level("INFO"):
        model.predict(RATED[["user", "item", "time"]][:5])
    assert "The times are not used" in caplog.text


@pytest.mark.parametrize(
    ("name", "setting", "advice"),
    [
        ("trending", "trend_weight", "trend alone.*model.half_life"),
        ("trending", "trend", "trend alone.*model.half_life"),
        ("trending", "trend_half_life", "Set model.half_life instead"),
        ("repeat", "trend_weight", "only to break ties"),
    ],
)
def test_a_trend_setting_that_a_simple_model_lacks_says_why(name, setting, advice):
    with pytest.raises(penchant.InputError, match=f"model.{setting}=2 .*{advice}"):
        penchant.fit(name, LOG, **{setting: 2})


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        (LOG.assign(time=END), {}, "rows have one time"),
        (LOG.drop(columns="time"), {}, "has neither. Set data.columns.time"),
        (LOG, {"split": "random"}, "Leave data.split"),
    ],
)
def test_repeats_that_cannot_be_tested_get_advice_that_works(rows, settings, cause):
    with pytest.raises(penchant.InputError, match=f"{cause}.*data.split=none"):
        penchant.fit("repeat", rows, **settings)
    assert penchant.fit("repeat", rows, split="none").recommend("ann", k=1)["item"][0] in set(rows["item"])


def test_popular_explains_a_score_as_the_items_users():
    item = LOG["item"].iloc[0]
    parts = penchant.fit("popular", LOG, epochs=1).explain("ann", item)
    assert parts.values.tolist() == [["popularity", LOG.user[LOG["item"] == item].nunique()]]


def test_a_year_taken_for_unix_seconds_gets_a_warning(caplog):
    penchant.fit("trending", LOG, epochs=1).recommend("ann", time=2024)
    assert "before all of the model's data" in caplog.text
