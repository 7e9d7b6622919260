import numpy as np
import pytest

from penchant.datamodules import TriplesDataModule
from penchant.datamodules.data import holdout
from penchant.datamodules.data.demo import play_log
from tests.support import dataset

DAY = 86_400
LOG = play_log(users=500, items=260, plays=12_000)


def baskets(data):
    events = data.timed_events
    return set(zip(data.seen.rows[events.by_pair.rows].tolist(), events.times.tolist(), strict=True))


@pytest.mark.parametrize("settings", [{"split": "last"}, {"split": "last", "holdout": 2}, {"split": "time"}])
def test_no_split_cuts_a_basket(settings):
    split = holdout.split(dataset(LOG.assign(time=LOG.time // (20 * DAY) * 20 * DAY), repeats=True, **settings), 0)
    parts = [baskets(part) for part in (split.train, split.val.rows, split.test.rows)]
    assert all(parts) and sum(map(len, parts)) == len(set.union(*parts))


def test_a_period_is_the_test_and_the_one_before_it_the_validation():
    split = holdout.split(dataset(LOG, holdout="7d", repeats=True), 0)
    weeks_ago = (LOG.time.max() - LOG.time) // (7 * DAY)
    for part, rows in (
        (split.test.rows, weeks_ago == 0),
        (split.val.rows, weeks_ago == 1),
        (split.train, weeks_ago > 1),
    ):
        assert sorted(part.timed_events.times.tolist()) == sorted(LOG.time[rows])


def test_the_default_is_the_split_most_like_the_future():
    visits_once = LOG.assign(user=LOG.user + (LOG.time // (10 * DAY)).astype(str))
    in_order = LOG.assign(time=LOG.groupby("user").time.rank(method="first"))
    tables = LOG, visits_once, in_order, LOG.assign(time=1.7e9), LOG[["user", "item"]]
    assert [dataset(table).split_method for table in tables] == ["time", "last", "last", "random", "random"]
    assert dataset(LOG.assign(rating=np.arange(len(LOG)) % 5 + 1), "mf").split_method == "last"
    assert [dataset(table).calendar for table in (LOG, in_order)] == [True, False]


def test_the_split_has_a_seed_of_its_own():
    rows = LOG[["user", "item"]]
    modules = TriplesDataModule(rows, seed=5), TriplesDataModule(rows)
    sizes = [{len(each.split(dataset(rows), seed).train) for seed in range(3)} for each in modules]
    assert [len(each) > 1 for each in sizes] == [False, True]
