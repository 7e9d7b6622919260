"""Files as shops, logs and spreadsheets save them."""

import bz2
import gzip
import lzma
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import penchant
from penchant import InputError
from penchant.datamodules.data.ids import Ids
from tests.datamodules.test_reading import CLEAN, ROWS, rows_of
from tests.support import dataset, pairs

SHOP = """InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID
1,mug,2,2024-03-11 09:20:00,1701.0
1,jug,6,2024-03-11 09:60:00,1701.0
2,hat,1,2024-03-12 10:00:00,
3,mug,1,2024-03-12 11:00:00,1702.0
C4,jug,-6,2024-03-13 12:00:00,1701.0
"""


def test_a_shop_export(write):
    data = dataset(write(SHOP))
    assert data.dropped == {"with no user": 1} and data.items.text.to_pylist() == ["jug", "mug"]
    assert data.users.find([1701, "1701", "1701.0", 1701.0, "1702"]).tolist() == [0, 0, 0, 0, 1]
    assert data.everything().positives.indices.tolist() == [1, 1]
    assert data.rows.times[0] == pd.Timestamp("2024-03-11 10:00").timestamp()
    assert rows_of(pd.read_csv(write(SHOP))) == [(int(user), *rest) for user, *rest in rows_of(write(SHOP))]


@pytest.mark.parametrize("guest", ["NULL", "NA", "\\N", "nan"])
def test_a_word_for_no_user_among_numbers_is_a_guest(write, guest):
    assert rows_of(write(f"user,item\n1,a\n{guest},b\n2,c\n")) == [("1", "a"), ("2", "c")]


def test_a_later_error_names_its_line_after_rows_were_dropped(write):
    with pytest.raises(InputError, match="line 7: the value 'x'"):
        dataset(write("user,item,value,note\n,,,a\n,a,1,\n# page 2\nann,a,1,\nbo,a,1,\ncy,a,x,\n"))


def test_a_few_rows_with_no_time_are_dropped(write):
    text = "user,item,time\n" + "ann,a,2024-03-14\n" * 30
    assert dataset(write(text + "bo,b,\n")).dropped == {"with no time": 1}
    with pytest.raises(InputError, match="line 32: the time is missing"):
        dataset(write(text + "bo,b,\n" * 3))


@pytest.mark.parametrize("rows", [3, 20_000])
@pytest.mark.parametrize("later", ["", 'cy,c,"10 inch\n'])
def test_an_unclosed_quote_is_refused_with_its_line(write, rows, later):
    with pytest.raises(InputError, match="line 3: an unclosed quote"):
        dataset(write('user,item,note\nann,a,ok\nann,b,"12 inch\n' + "bo,a,ok\n" * rows + later + "di,a,ok\n"))


def test_quotes_that_lose_no_row_are_accepted(write):
    assert len(rows_of(write('user,item,note\nann,a,12" disc\n\nbo,a,"one\n""two"""\ncy,a,"x" y\n'))) == 3


@pytest.mark.parametrize(
    "text",
    [
        "# Plays by user, item and day\n# March\n\n" + CLEAN.replace("\nann", "\n,,9.5,,Grand total\nann", 1),
        CLEAN + "Total,,9.5,\n",
        CLEAN + "(3 rows)\n",
        CLEAN.replace("4.5", "\uff14\uff0e\uff15"),
        "# ratings\n" + CLEAN.partition("\n")[2] + "# end\n",
        CLEAN.replace("user,item,rating,time", "household_id,parent_asin,rating,t_dat"),
        CLEAN.replace("-", "").replace(" ", "").replace(":", ""),
    ],
)
def test_the_same_table_among_notes_and_under_other_names(write, text):
    assert rows_of(write(text)) == ROWS


def test_the_only_number_left_is_the_rating_only_for_a_rating_model(write):
    path = write("order_id,user,item,release_date,points\n7,ann,a,1999-01-01,4\n")
    assert rows_of(path, model="mf") == [("ann", "a", 4)] and rows_of(path) == [("ann", "a")]


def test_rows_that_were_not_rated_count_as_seen(write):
    path = write("user,item,rating\nann,a,8\nann,b,-1\nann,z,-1\nbo,b,4\nbo,a,NaN\ncy,a,5\ncy,b,6\n")
    data = dataset(path, "mf", missing=[-1])
    assert data.rows.values.tolist() == [4, 5, 6, 8] and data.dropped == {"not rated": 3}
    assert (data.unlabeled.rows.tolist(), data.unlabeled.indices.tolist()) == ([0, 2], [0, 1])
    ranked = dataset(path, missing=-1).everything()
    assert len(pairs(ranked)) == 7 and ranked.values.tolist() == [0, 4, 5, 6, 8, 0, 0]


def test_an_item_that_was_seen_but_not_rated_is_not_recommended(tmp_path):
    def table(*rows):
        return pd.DataFrame(rows, columns=["user", "item", "rating"])

    rows = table(("ann", "a", 8), ("ann", "b", -1), *(("bo", item, 5 + n) for n, item in enumerate("abcde")))
    penchant.fit("bias", rows, missing=[-1], epochs=2).save(tmp_path / "model.safetensors")
    model = penchant.load(tmp_path)
    assert set(model.recommend("ann")["item"]) == set("cde")
    assert "ann" not in set(model.audience("b")["user"])
    more = table(("ann", "c", 7), ("ann", "d", -1))
    assert set(model.recommend(history=more)["item"]) == set("abe")
    assert set(model.update(more).recommend("ann")["item"]) == {"e"}


@pytest.mark.parametrize(
    "scale", [[-1, 1], [-1, 0, 1], [0, 0, 0, 1], [0] * 9 + [30, 50, 99, 100], [-10, -1, 4, 10], range(11), [1, 50, 99]]
)
def test_an_ordinary_scale_raises_no_question(scale):
    assert len(rows_of(pd.DataFrame({"user": 1, "item": range(len(scale)), "rating": scale}), model="mf")) == len(scale)


def test_a_wide_table(write):
    rows = [("ann", "a", 1.5), ("ann", "b", 0), ("bo", "b", -2)]
    pivoted = pd.DataFrame(rows, columns=["user", "item", "rating"]).pivot(
        index="user", columns="item", values="rating"
    )
    for source in (
        write("name;a;b\nann;1,5;0\nbo;;-2\n"),
        write("user,a,b,Total\nann,1.5,0,1.5\nbo,,-2,-2\nTotal,1.5,-2,-0.5\n", "pivot.csv"),
        pivoted,
        pivoted.rename_axis(None),
        pivoted.reset_index(),
    ):
        assert rows_of(source, model="mf", format="wide") == rows
    assert rows_of(pivoted, format="wide") == [rows[0], rows[2]]
    with pytest.raises(InputError, match="line 3: the value 'x'"):
        dataset(write("user,a,b\nann,1,2\nbo,3,x\n"), format="wide")


def test_the_netflix_layout(write, monkeypatch):
    monkeypatch.setattr("penchant.datamodules.reading.lines.CHUNK_CHARACTERS", 8)
    text = "1:\n77,3,1970-01-02\n88,5,1970-01-03\n2:\n3:\n77,4,1970-01-02\n"
    assert rows_of(write(text)) == [("77", "1", 3, 86400), ("77", "3", 4, 86400), ("88", "1", 5, 172800)]
    assert rows_of(write("1:\n77\n88\n")) == [("77", "1"), ("88", "1")]
    with pytest.raises(InputError, match="line 6: the value 'x'"):
        dataset(write(text.replace(",4,", ",x,")))


def test_suffixes(write, tmp_path):
    frame = pd.read_csv(write(CLEAN))
    records = frame.to_json(orient="records", lines=True).encode()
    files = {
        "A.CSV.GZ": gzip.compress(CLEAN.encode()),
        "a.csv.xz": lzma.compress(CLEAN.encode()),
        "a.JSONL.GZ": gzip.compress(records),
        "a.jsonl.bz2": bz2.compress(records),
        "a.parquet.gzip": frame.to_parquet(compression="gzip"),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert rows_of(tmp_path / name) == ROWS
        (tmp_path / name).write_bytes(content[:-20])
        with pytest.raises(InputError, match=name):
            dataset(tmp_path / name)


def test_typed_ids_are_found_as_a_person_types_them():
    key = uuid.UUID(int=7)
    columns = [
        ([key], [str(key), key]),
        ([Decimal("17.00")], ["17", 17, Decimal("17.0")]),
        ([Decimal("1.50")], ["1.5", 1.5]),
        ([12345678901.0], ["12345678901", 12345678901]),
        ([b"ann"], ["ann", b"ann"]),
        (["1e+05"], [100000]),
    ]
    for cells, asked in columns:
        users = dataset(pa.table({"user": cells, "item": [1]})).users
        assert (
            [users.find([each])[0] for each in asked]
            == [users.find(pa.array([each]))[0] for each in asked]
            == [0] * len(asked)
        )


def test_a_fraction_that_matters_is_kept_and_older_ids_are_still_found(write):
    assert rows_of(write("user,item\nann,1.0\nann,1.1\nann,1.10\n")) == [
        ("ann", "1.0"),
        ("ann", "1.1"),
        ("ann", "1.10"),
    ]
    older = Ids(pa.array(["7.0", "8.0"]))
    assert older.find(["8", "9"]).tolist() == older.find(pa.array(["8", "9"])).tolist() == [1, -1]


def test_rounded_ids_are_refused(write):
    floats = [pd.DataFrame({"user": user, "item": 1}) for user in ([2.0**53], np.float32([2**24]))]
    for source in (write("user,item\n4.20137E+17,a\n"), *floats):
        with pytest.raises(InputError, match="lost its last digits"):
            dataset(source)
    assert rows_of(write("user,item\n12e45,a\n")) == [("12e45", "a")]


def test_linked_parts_are_read_once_and_a_delta_table_is_refused(write, tmp_path):
    (tmp_path / "parts").mkdir(), (tmp_path / "elsewhere").mkdir()
    write("user,item\nann,a\n", "parts/a.csv"), write("user,item\nbo,b\n", "elsewhere/b.csv")
    for name, target in {"day=2": "elsewhere", "again": "parts", "latest.csv": "parts/a.csv"}.items():
        (tmp_path / "parts" / name).symlink_to(tmp_path / target)
    assert rows_of(tmp_path / "parts") == [("ann", "a"), ("bo", "b")]
    (tmp_path / "elsewhere").rename(tmp_path / "delta")
    with pytest.raises(InputError, match="a link to nothing"):
        dataset(tmp_path / "parts")
    (tmp_path / "delta/_delta_log").mkdir()
    for source in (tmp_path / "delta", tmp_path / "delta/*.csv"):
        with pytest.raises(InputError, match="Delta"):
            dataset(source)
