import numpy as np
import pandas as pd
import pytest

from penchant.datamodules import holdout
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


def test_only_values_above_zero_and_the_minimum_are_likes():
    frame = pd.DataFrame({"user": 0, "item": [0, 1, 2, 3], "value": [3, 0, -2, 4]})
    assert dataset(frame).everything().likes.indices.tolist() == [0, 3]
    assert dataset(frame, min_value=4).everything().likes.indices.tolist() == [3]
