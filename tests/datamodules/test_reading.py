import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from penchant import InputError
from tests.support import dataset

CLEAN = (
    "user,item,rating,time\nann,Café,4.5,2024-03-14 09:30\nann,東京,3,2024-04-02 21:05\nbo,Café,2,2024-02-29 23:59\n"
)
ROWS = [("ann", "Café", 4.5, 1710408600), ("ann", "東京", 3, 1712091900), ("bo", "Café", 2, 1709251140)]
BODY = CLEAN.partition("\n")[2]


def rows_of(source, **settings):
    data = dataset(source, **settings)
    columns = [data.users[data.rows.users], data.items[data.rows.items], data.rows.values, data.rows.times]
    return sorted(zip(*(column.tolist() for column in columns if column is not None), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\nbo", "\r\n  \nbo"),
        "user,item,rating,date\nann,Café,4.5,45365.3958333333\nann,東京,3,45384.8784722222\nbo,Café,2,45351.9993055556\n",
        BODY,
        CLEAN.replace("\nbo", "\nuser,item,rating,time\nbo"),
        "ann,Café,4.5,1710408600\nann,東京,3,1712091900000\nbo,Café,2,1709251140000000\n",
        *(CLEAN.replace(",", separator) for separator in ("\t", ";", "|", "::", ", ")),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My export, March\n\n" + CLEAN.replace("\nbo", "\n\n,,,\nbo") + "\n",
        "user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY,
        "Ratings;;;\n;;;\nUser ID;Item ID;Rating;Date\nann;Café;4,5;14.03.2024 09:30\nann;東京;3;02.04.2024 21:05\nbo;Café;2;29.02.2024 23:59\n",
        "user,item,rating,time\nann,Café,4.5,3/14/2024 9:30 AM\nann,東京,3,4/2/2024 9:05 PM\nbo,Café,2,2/29/2024 11:59 PM\n",
        "ann Café 4.5 1710408600000\nann 東京 3 1712091900000\nbo Café 2 1709251140000\n",
        "  ann  Café 4.5 1710408600\n  ann  東京   3   1712091900 \n   bo  Café 2   1709251140\n",
        CLEAN.replace(" 09:30", "T11:30+02:00").replace(" 21:05", "T21:05:00Z"),
        '"ts","note","movieId","userId","stars"\n1710408600,"a, b\nc",Café,ann,4.5\n1712091900,,東京,ann,3\n1709251140,,Café,bo,2\n',
    ],
)
def test_the_same_table_however_it_was_saved(write, text):
    assert rows_of(write(text)) == ROWS


def test_other_containers(write, tmp_path):
    frame = pd.read_csv(write(CLEAN), parse_dates=["time"])
    frame.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (tmp_path / "day=[1]*").mkdir()
    sources = (
        frame,
        frame.astype({"item": "category"}),
        pa.table(frame),
        tmp_path / "a.parquet",
        tmp_path / "a.csv.gz",
    )
    for source in (*sources, write(CLEAN, "day=[1]*/it's.csv")):
        assert rows_of(source) == ROWS
    assert rows_of(write(CLEAN, encoding="utf-16"), encoding="utf-16") == ROWS


def test_ids_come_back_as_typed(write):
    ids = ["007", "7", "NA", "null", "#1", "'a'", "9007199254740993001", "9007199254740993002"]
    assert rows_of(write("user,item\n" + "".join(f"{each},x\n" for each in ids))) == sorted((each, "x") for each in ids)


def test_typed_ids_keep_their_type():
    assert rows_of(pd.DataFrame({"user": [10**15, 2], "item": ["a", 7]})) == [(2, "7"), (10**15, "a")]


def test_stray_quotes_in_a_tab_separated_file_are_text(write):
    assert rows_of(write('user\titem\nann\t"Weird" Al\nbo\tx\n')) == [("ann", '"Weird" Al'), ("bo", "x")]


def test_adjacency_and_matrices(write):
    assert rows_of(write("a x y \r\n\nb\nc\ty\n"), format="adjacency") == [("a", "x"), ("a", "y"), ("c", "y")]
    listed = write("user_id,items\na, x, y\nc\ty;\n")
    assert rows_of(listed, format="adjacency") == [("a", "x"), ("a", "y"), ("c", "y")]
    assert rows_of(scipy.sparse.csc_array([[0, 2], [3, 0]])) == [(0, 1, 2), (1, 0, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("user,item\n", "has no rows"),
        ("user\nann\nbo\n", "one column"),
        ("user,item\nann,a\n\n,b\n", "line 4: the user is missing"),
        ("user,item,value\nann,a,1\nbo,b,lots\n", "line 3: the value 'lots' is not a finite number"),
        ("user,item,value\nann,a,1\nbo,b,inf\n", "line 3: the value 'inf'"),
        ("user,item,value\nann,a,1\nbo,b,\n", "line 3: the value is missing"),
        ("user,item,value\nann,a,1\nbo,b,2,3\ncy,c,1\n", "line 3: 4 columns"),
        ('user,item\nann,"a\nbo,b\ncy,c"\ndi,d\n', "unclosed quote"),
        ("0 1 2 3\n1 4 5\n2 1 2 3 4 5\n", "data.format=adjacency"),
        ("1,a,buy,1.0,0\n1,a,play,9.5,0\n", "data.columns.value=3"),
        ("user,track,artist\nann,a,b\n", "data.columns.item=1 or data.columns.item=2"),
        ("ann,a\nbo,b\n", "data.header"),
        ("user,item,time\nann,a,01/02/2024\n", "data.day_first"),
        ("user;item;plays\nann;a;1,234\n", "data.decimal"),
        ("user;item;plays\nann;a;1.234\n", "data.decimal"),
    ],
)
def test_what_cannot_be_read_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        dataset(write(text))


def test_the_named_setting_settles_each_doubt(write):
    assert rows_of(write("ann,a\nbo,b\n"), header=False) == [("ann", "a"), ("bo", "b")]
    assert rows_of(write("user;item;plays\nann;a;1,234\n"), decimal="point") == [("ann", "a", 1234)]
    assert rows_of(write("user,item,time\nann,a,02/01/1970\n"), day_first=True) == [("ann", "a", 86400)]
    assert rows_of(write("1,a,buy,2.0,0\n"), columns={"value": 3}) == [("1", "a", 2)]


def test_another_encoding_names_the_line(write):
    with pytest.raises(InputError, match=r"line 3.*data\.encoding"):
        dataset(write("user,item\nann,a\nbo,Café\n", encoding="cp1252"))


def test_ids_that_are_bytes_are_refused():
    with pytest.raises(InputError, match="Save it as text"):
        dataset(pa.table({"user": [b"\xff\x00"], "item": [1]}))


def test_a_matrix_with_nan_is_refused():
    with pytest.raises(InputError, match="row 1, column 0"):
        dataset(scipy.sparse.csr_array([[1, 0], [np.nan, 0]]))


def test_a_sequence_has_positions_for_times(write):
    path = write("ann c a c\nbo b\nann b\n")
    assert rows_of(path, format="sequences") == [
        ("ann", "a", 1),
        ("ann", "b", 3),
        ("ann", "c", 0),
        ("ann", "c", 2),
        ("bo", "b", 0),
    ]
    assert not dataset(path, format="sequences").calendar and dataset(write(CLEAN)).calendar


def test_events_are_counted_and_weighed(write):
    path = write("visitorid,event,itemid\n1,view,a\n1,Buy,b\n2,view,a\n")
    assert dataset(path).notes.events == {"view": 2, "buy": 1}
    assert rows_of(path, event_weights={"view": 1, "BUY": 8}) == [("1", "a", 1), ("1", "b", 8), ("2", "a", 1)]
    with pytest.raises(InputError, match="no weight: buy"):
        dataset(path, event_weights={"view": 1})
    assert dataset(pa.table({"user": [1], "item": [1], "event": [{"x": 1}]})).notes.unused == ("event",)
    coded = pd.DataFrame({"user": 1, "item": [1, 2], "kind": [1, 2], "quantity": [3, 5]})
    assert rows_of(coded, columns={"event": "kind"}, event_weights={1: 0.5, 2: 2}) == [(1, 1, 1.5), (1, 2, 10)]
    with pytest.raises(InputError, match=r"Set data\.columns\.event"):
        dataset(coded, event_weights={1: 0.5, 2: 2})
