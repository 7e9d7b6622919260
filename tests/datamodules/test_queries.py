"""What a trained model is given to read."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars
import pytest
import scipy.sparse

from penchant import InputError
from penchant.conf.defaults import defaults
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading.queries import VISITOR, read_item_filter, read_more, read_queries, read_time
from tests.support import dataset

SETTINGS = DataSettings.model_validate(defaults("data/default"))


def pairs_of(reading):
    return list(zip(reading.users[reading.rows.users], reading.items[reading.rows.items], strict=True))


def test_a_filter_of_items(write):
    frame = pd.DataFrame({"item": ["a", "b"]})
    files = ["a\nb\n", "item_id\na\nb\n", '"item"\r\n"a"\r\n\r\n"b"\r\n', "sku,stock\na,1\nb,2\n"]
    paths = [write(text, f"{n}.csv") for n, text in enumerate(files)]
    columns = [frame, frame.item, np.array(["a", "b"]), polars.from_pandas(frame), {"item": ["a", "b"]}]
    for source in (["a", "b"], *columns, *paths, str(paths[0])):
        assert read_item_filter(source, SETTINGS, "deny") == ["a", "b"]
    assert read_item_filter("a", SETTINGS, "deny") == ["a"]
    assert read_item_filter(write("item\n"), SETTINGS, "deny") == []


def test_a_filter_of_pairs(write):
    pairs = [("ann", "a"), ("ann", "b"), ("bo", "a")]
    frame, path = pd.DataFrame(pairs, columns=["user", "item"]), write("item,user\na,ann\nb,ann\na,bo\n")
    for source in (pairs, frame, frame.to_dict("list"), {"ann": ["a", "b"], "bo": "a"}, path):
        assert pairs_of(read_item_filter(source, SETTINGS, "allow")) == pairs
    assert pairs_of(read_item_filter(frame[:0], SETTINGS, "allow")) == []


@pytest.mark.parametrize(
    "source", [[("ann", "a", 1)], ["a", None], pd.DataFrame({"x": [1], "y": [2]}), pd.DataFrame({"user": ["ann"]})]
)
def test_a_filter_that_is_not_understood_is_refused(source):
    with pytest.raises(InputError, match="deny="):
        read_item_filter(source, SETTINGS, "deny")


def test_no_rows_are_accepted_when_asked(write):
    for source in (write("user,item,rating\n"), write("", "empty.csv"), [], scipy.sparse.csr_array((2, 3))):
        assert not len(read_more(source, SETTINGS, "ratings", may_be_empty=True).rows)
        with pytest.raises(InputError, match=r"no rows|no entries|is empty"):
            read_more(source, SETTINGS, "ratings")


def test_a_history_with_no_user_column_is_one_visitor(write):
    diary = write("Date,Name,Year,Rating\n2024-01-05,Salt,1999,4.5\n2024-02-11,Ash Grove,2004,4\n")
    reading = read_more(diary, SETTINGS, "ratings", visitor=True)
    assert pairs_of(reading) == [(VISITOR, "Salt"), (VISITOR, "Ash Grove")]
    assert reading.rows.values.tolist() == [4.5, 4]
    assert reading.rows.times.tolist() == [1704412800, 1707609600]
    assert pairs_of(read_more(["b", "a"], SETTINGS, "implicit", visitor=True)) == [(VISITOR, "b"), (VISITOR, "a")]
    with pytest.raises(InputError, match="user"):
        read_more(diary, SETTINGS, "ratings")


def test_a_visitor_may_have_rated_few_of_their_items(write):
    diary = write("Name,Rating\nSalt,\nAsh Grove,\nTide,4\n")
    assert pairs_of(read_more(diary, SETTINGS, "ratings", visitor=True)) == [(VISITOR, "Tide")]


@pytest.mark.parametrize(("name", "stated"), [("shop_customer", None), ("who", "who")])
def test_a_bad_table_of_users_is_never_taken_for_one_list(write, name, stated):
    path, trained = write(f"{name},item\n,a\n,b\nann,c\n"), SETTINGS.with_columns(user=stated)
    assert pairs_of(read_more(path, trained, "implicit", visitor=True)) == [("ann", "c")]  # the others are guests
    with pytest.raises(InputError, match="the user is missing"):
        read_item_filter(path, trained, "deny")


def test_a_matrix_the_wrong_way_round_is_refused():
    for shape in (30, 8), (2, 8), (33, 9), (8, 8):
        assert len(read_more(scipy.sparse.eye_array(*shape), SETTINGS, "implicit", shape=(30, 8)).rows) == min(shape)
    with pytest.raises(InputError, match=r"matrix\.T"):
        read_more(scipy.sparse.eye_array(8, 31), SETTINGS, "implicit", shape=(30, 8))


def test_more_rows_are_read_in_the_notation_of_training(write):
    trained = dataset(write("user;item;value;time\nann;a;4,5;14/03/2024\n")).settings.without_sources()
    rows = read_more(write("user;item;value;time\nbo;a;1,250;02/01/1970\n"), trained, "implicit").rows
    assert (rows.values[0], rows.times[0]) == (1.25, 86_400)
    rows = read_more(write("user,item,value,time\nbo,a,1.5,01/13/1970\n"), trained, "implicit").rows
    assert (rows.values[0], rows.times[0]) == (1.5, 12 * 86_400)


@pytest.mark.parametrize("format", ["table", "wide", "adjacency", "sequences", "kddcup"])
def test_any_model_reads_a_plain_table(write, format):
    trained = SETTINGS.model_copy(update={"format": format}).with_columns(user=1, item="sku", value="n")
    reading = read_more(write("user,item,value,time\nann,a,3,2024-03-14\nann,b,2,2024-03-13\n"), trained, "ratings")
    assert pairs_of(reading) == [("ann", "a"), ("ann", "b")] and reading.rows.values.tolist() == [3, 2]
    assert reading.rows.times.tolist() == ([1, 0] if format == "sequences" else [1710374400, 1710288000])


def test_no_pair_to_score_is_dropped(write):
    with pytest.raises(InputError, match="line 3: the user is missing"):
        read_queries(write("user,item\nann,a\n,b\nbo,c\n"), SETTINGS)


@pytest.mark.parametrize("time", [20240314, "20240314", "2024-03-14", "14.03.2024", 1710374400, 1710374400000, 45365])
def test_a_time_is_the_same_as_an_argument_and_in_a_file(write, time):
    assert read_time(time) == dataset(write(f"user,item,time\nann,a,{time}\n")).rows.times[0] == 1710374400


def test_reading_needs_no_torch(write):
    program = f"""
import sys
from penchant.conf.defaults import defaults
from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading.item_table import read_items
from penchant.datamodules.reading.queries import read_more
settings = DataSettings.model_validate(defaults("data/default"))
items = read_more([dict(user=1, item=2)], settings, "implicit").items
metadata = read_items({str(write("item,title,stock\n2,A,3\n"))!r}, settings).metadata(items, False, False).padded(2)
print(metadata.columns["stock"].to_pylist(), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[3.0, None] False"
