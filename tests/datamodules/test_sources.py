"""Containers other than one text file."""

import gzip
import json

import openpyxl
import pandas as pd
import polars
import pytest

import penchant
from penchant import InputError
from tests.datamodules.test_reading import BODY, CLEAN, ROWS, rows_of
from tests.support import dataset


@pytest.fixture
def frame(write):
    return pd.read_csv(write(CLEAN, "clean.txt"), parse_dates=["time"])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_tables_in_memory(frame):
    table = polars.from_pandas(frame)
    coded = table.with_columns(polars.col("user", "item").cast(polars.Categorical))
    for source in (table, coded, table.with_columns(polars.col("rating", "time").cast(str)), frame.set_index("user")):
        assert rows_of(source) == ROWS


def test_json(frame, write, tmp_path):
    text = frame.to_json(orient="records", lines=True, date_format="iso")
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    array = write(frame.to_json(orient="records", date_format="iso", indent=1), "a.json")
    for path in (write(text.replace("\n", "\r\n\r\n"), "it's [1]*.jsonl"), tmp_path / "a.jsonl.gz", array):
        assert rows_of(path) == ROWS


def test_json_ids_come_back_as_typed(write):
    ids = [7, "007", "NA", 10**22 + 1, 10**22 + 2, "2024-01-01"]
    path = write("".join(json.dumps({"user": each, "item": 1, "more": {"a": each}}) + "\n" for each in ids), "a.jsonl")
    assert rows_of(path) == sorted((str(each), "1") for each in ids)


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"user": "bo"}', "line 3: the item is missing"), ('{"user": "bo", item}', "one JSON object a line.*line")],
)
def test_a_bad_json_line_is_named(write, line, message):
    with pytest.raises(InputError, match=message):
        dataset(write('{"user": "ann", "item": "a"}\n\n' + line + "\n", "a.jsonl"))


def test_a_workbook(frame, tmp_path):
    rows = [[], ["My export"], [], [None, *frame.columns], *([None, *row] for row in frame.itertuples(index=False))]
    assert rows_of(workbook(tmp_path / "a.xlsx", Plays=rows, Notes=[["Made in March"]])) == ROWS
    both = workbook(tmp_path / "b.xlsx", Plays=rows, Items=[["item", "title"], ["Café", "A"]])
    with pytest.raises(InputError, match=r"b\.xlsx#Plays or .*b\.xlsx#Items"):
        dataset(both)
    assert dataset(f"{both}#Plays", items=f"{both}#Items").metadata.titles.to_pylist() == ["A", None]


def test_a_workbooks_cells(tmp_path):
    def sheet(*rows):
        return workbook(tmp_path / "a.xlsx", Plays=[["user", "item"], [], *rows])

    assert rows_of(sheet([7, "a"], ["007", 1.5])) == [("007", "1.5"), ("7", "a")]
    with pytest.raises(InputError, match="row 4: the item is missing"):
        dataset(sheet([7, "a"], [8]))
    with pytest.raises(InputError, match=r"row 3: the user .* lost its last digits"):
        dataset(sheet([9007199254740993001, "a"]))


def test_parts_may_differ_in_form_and_settle_each_others_doubts(frame, write, tmp_path):
    (tmp_path / "parts [1]/deeper").mkdir(parents=True)
    write("user,item,rating,time\nann,Café,4.5,14.03.2024 09:30\n", "parts [1]/part-0.csv")
    write("Time;Rating;Item;User\n02.04.2024 21:05;3;東京;ann\n", "parts [1]/part-1.csv")
    write("user,item,rating,time\n", "parts [1]/part-2.csv")
    write("bo,Café,2,29.02.2024 23:59\n", "parts [1]/deeper/../part-3.csv")
    write("done", "parts [1]/_SUCCESS"), write("x", "parts [1]/.part-0.csv.crc")
    assert rows_of(tmp_path / "parts [1]") == rows_of(f"{tmp_path}/parts*/part-*.csv") == ROWS
    frame[:1].to_parquet(tmp_path / "parts [1]/deeper/a.parquet")
    frame[1:].to_parquet(tmp_path / "parts [1]/deeper/b.parquet")
    assert rows_of(tmp_path / "parts [1]/deeper") == ROWS


def test_a_bad_part_is_named(write, tmp_path):
    write(CLEAN, "a.csv"), write(BODY + "cy,x,lots,2024-01-01\n", "b.csv")
    with pytest.raises(InputError, match=r"b\.csv, line 4: the value 'lots'"):
        dataset(tmp_path)
    with pytest.raises(InputError, match=r"in both data\.path and data\.test_path"):
        dataset(tmp_path, test_path=tmp_path / "a.csv")
    write("item,title\na,b\n", "b.csv")
    with pytest.raises(InputError, match=r"b\.csv has \['item', 'title'\]\. .* name one file"):
        dataset(tmp_path)


def test_items_pairs_and_histories_take_the_same_containers(listens, write, tmp_path):
    item = listens["item"][0]
    items = write(json.dumps({"item": item, "title": "A", "genres": ["x", "y"]}), "items.jsonl")
    assert dataset(listens, "content", items=items).metadata.feature_names == ("genres=x", "genres=y")
    model, pairs = penchant.fit("ials", listens, items=items, epochs=1), listens[:20]
    book = workbook(tmp_path / "a.xlsx", Plays=[list(pairs), *pairs.to_numpy().tolist()])
    for source in (book, polars.from_pandas(pairs), write(pairs.to_json(orient="records", lines=True), "a.jsonl")):
        assert model.predict(source).score.equals(model.predict(pairs).score)
        assert model.recommend(history=source).equals(model.recommend(history=pairs))


def test_what_spark_leaves_beside_its_parts_is_not_data(write, tmp_path):
    (tmp_path / "user=cy/_temporary/0").mkdir(parents=True)
    write('{"user": "ann", "item": 1}', "user=cy/a.jsonl"), write("user,item\nbo,2", "user=cy/_temporary/0/b.csv")
    (tmp_path / "user=cy/c.csv.gz").write_bytes(gzip.compress(b""))
    assert rows_of(tmp_path) == [("ann", "1")]


def test_every_workbook_of_a_glob_and_every_type_of_id_is_read(tmp_path):
    for n, user in enumerate([12345678901, 12345678901.0]):
        workbook(tmp_path / f"{n}.xlsx", Plays=[["user", "item"], [user, n]], Items=[["item", "title"], [1, "A"]])
        pd.DataFrame({"user": [user], "item": [str(n)]}).to_parquet(tmp_path / f"{n}.parquet")
    for pattern in ("*.xlsx#Plays", "*.parquet"):
        assert rows_of(tmp_path / pattern) == [("12345678901", "0"), ("12345678901", "1")]
