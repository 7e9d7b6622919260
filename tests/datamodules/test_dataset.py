import weakref

import numpy as np
import pandas as pd
import pytest

from penchant import InputError
from penchant.datamodules.data import holdout
from tests.support import dataset, pairs


def events(seed, rows=1500):
    random = np.random.default_rng(seed)
    columns = {"user": random.zipf(1.3, rows) % 200, "item": random.integers(0, 80, rows)}
    return pd.DataFrame(columns | {"value": 1.0, "time": random.integers(0, 300, rows)})


@pytest.mark.parametrize(("rule", "value"), [("sum", 7), ("mean", 7 / 3), ("max", 4), ("last", 2)])
def test_repeats_merge_and_keep_their_latest_time(rule, value):
    frame = pd.DataFrame({"user": "u", "item": "a", "value": [1, 2, 4], "time": [100, 300, 200]})
    data = dataset(frame, duplicates=rule).everything()
    assert (data.values.item(), data.times.item()) == pytest.approx((value, 300))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("method", ["random", "last", "time"])
def test_parts_share_no_pair_and_lose_none(method, seed):
    data = dataset(events(seed), split=method)
    split = holdout.split(data, seed)
    train, val, test = map(pairs, (split.train, split.val.rows, split.test.rows))
    assert len(train) + len(val) + len(test) == len(train | val | test) == data.counts["interactions"]
    assert pairs(split.test.known) == train | val
    if method == "time":
        assert (
            split.train.times.max()
            <= split.val.rows.times.min()
            <= split.val.rows.times.max()
            <= split.test.rows.times.min()
        )
    else:
        assert split.train.seen.counts.min() >= 1
    if method == "last":
        latest = pd.Series(split.train.times).groupby(split.train.seen.rows.numpy()).max()
        for part in (split.val.rows, split.test.rows):
            assert all(
                time >= latest[user] for user, time in zip(part.seen.rows.tolist(), part.times.tolist(), strict=True)
            )


def test_a_later_play_is_not_merged_into_training():
    frame = events(0)
    frame["time"] = np.arange(len(frame))
    split = holdout.split(dataset(frame, split="time"), 0)
    assert split.train.values.sum() == 0.8 * len(frame)
    assert split.val.repeats > 0


def test_given_triples_split_by_user_and_preferred_item_and_keep_their_repeats():
    frame = events(0)[["user", "item"]].assign(other=99)
    split = holdout.split(dataset(frame, format="triples"), 0)
    parts = [part.triples for part in (split.train, split.val.rows, split.test.rows)]
    keys = [set(map(tuple, part[:2].T.tolist())) for part in parts]
    assert sum(part.shape[1] for part in parts) == len(frame)
    assert sum(map(len, keys)) == len(set.union(*keys))


def test_only_values_above_zero_and_the_minimum_are_positives():
    frame = pd.DataFrame({"user": 0, "item": [0, 1, 2, 3], "value": [3, 0, -2, 4]})
    assert dataset(frame).everything().positives.indices.tolist() == [0, 3]
    assert dataset(frame, min_value=4).everything().positives.indices.tolist() == [3]


@pytest.mark.parametrize("method", ["random", "last"])
def test_a_whole_holdout_takes_that_many_rows_of_each_user(method):
    data = dataset(
        events(1).drop_duplicates(["user", "item"]).drop_duplicates(["user", "time"]), split=method, holdout=1
    )
    split, counts = holdout.split(data, 0), data.everything().seen.counts
    assert split.test.rows.seen.counts.tolist() == (counts > 1).tolist()
    assert split.val.rows.seen.counts.tolist() == (counts > 2).tolist()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["random", "users"])
def test_the_folds_hold_out_each_pair_once_but_no_users_only_one(method, seed):
    frame = events(seed, 9000)
    everything = dataset(frame).everything()
    splits = [holdout.split(dataset(frame, split=method, fold=fold, folds=3, holdout=0.3), seed) for fold in range(3)]
    held = [pairs(each.test.rows) | (pairs(each.test.known) if method == "users" else set()) for each in splits]
    assert sorted(pair for each in held for pair in each) == sorted(
        pair for pair in pairs(everything) if everything.seen.counts[pair[0]] > 1
    )
    assert not any(pairs(each.train) & ours for each, ours in zip(splits, held, strict=True))
    assert method == "users" or all(each.train.seen.counts.min() >= 1 for each in splits)


def test_held_out_users_are_new_users_with_a_history():
    split = holdout.split(dataset(events(0, 9000), split="users"), 0)
    trained, val, test = (data.seen.counts > 0 for data in (split.train, split.val.known, split.test.known))
    assert (trained.int() + val + test == 1).all()
    assert test[split.test.rows.seen.rows].all()
    assert not pairs(split.test.known) & pairs(split.test.rows)


@pytest.mark.parametrize("seed", range(3))
def test_the_k_core_is_what_repeated_filtering_leaves(seed):
    frame = events(seed, 500).assign(value=lambda rows: rows.time % 5).drop_duplicates(["user", "item"])
    data, positives = dataset(frame, k_core=[3, 2], min_value=2), frame[frame.value >= 2]
    for _ in range(50):
        positives = positives[(positives.groupby("user").user.transform("size") >= 3)]
        positives = positives[(positives.groupby("item").user.transform("size") >= 2)]
    kept = frame[frame.user.isin(positives.user) & frame["item"].isin(positives["item"])]
    found = zip(data.users[data.rows.users], data.items[data.rows.items], strict=True)
    assert sorted(found) == sorted(zip(kept.user, kept["item"], strict=True))
    assert data.shape == (kept.user.nunique(), kept["item"].nunique())
    assert data.counts["dropped"] == len(frame) - len(kept) > 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k_core": 500}, "leaves nothing"),
        ({"format": "wide", "columns": {"item": 1}}, "does not apply"),
        ({"format": "sequences"}, "for text files"),
        ({"fold": 5}, "below data.folds=5"),
        ({"fold": 0, "split": "last"}, "data.split=random, users or items"),
        ({"holdout": 2, "split": "time"}, "a share"),
        ({"holdout": 0.7}, "between 0 and 0.5"),
    ],
)
def test_a_setting_that_cannot_apply_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        dataset(events(0), **settings)


@pytest.mark.parametrize(("rule", "values"), [("sum", [2, 9, 3]), ("mean", [2, 4.5, 1.5])])
def test_the_minimum_applies_to_each_row_before_repeats_merge(rule, values):
    frame = pd.DataFrame({"user": 0, "item": [0, 0, 1, 1, 1, 2, 2], "value": [2, 2, 1, 4, 5, 4, -1]})
    data = dataset(frame, min_value=4, duplicates=rule).everything()
    assert data.values.tolist() == values
    assert data.positives.indices.tolist() == [1]


def test_compacting_frees_the_users_column_and_loses_no_row():
    data, expected = dataset(events(0), val_path=events(1).assign(user=999)), dataset(events(0)).rows.columns
    users = weakref.ref(data.rows.users)
    data.compact()
    assert users() is None and data.rows.columns.keys() == expected.keys()
    for name, column in data.rows.columns.items():
        np.testing.assert_array_equal(column, expected[name], strict=True)
