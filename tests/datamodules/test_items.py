import pandas as pd
import pytest

from penchant import InputError
from tests.support import dataset

RATINGS = pd.DataFrame({"user": "u", "item": ["1", "2", "3"], "rating": [1, 2, 3]})


def lineages(data):
    """Each item's nodes that are items too, and its count of nodes."""
    taxonomy = data.metadata.taxonomy
    rows = [taxonomy.nodes.indices[slice(*taxonomy.nodes.indptr[n : n + 2])] for n in range(len(data.items))]
    names = data.items.text.to_pylist()
    named = [[names[item] for item in taxonomy.node_items[row] if item >= 0] for row in rows]
    return dict(zip(data.items.text.to_pylist(), zip(named, map(len, rows), strict=True), strict=True))


def test_titles_numbers_and_categories_but_never_a_url_or_an_id(write):
    items = write(
        "movieId,title,genres,year,imdbId,url\n2,B,Action|Comedy,2000,7,http://b\n1,A,Comedy,1990,8,http://a\n9,Z,,,9,http://z\n"
    )
    data = dataset(RATINGS, "content", items=items)
    assert data.items.text.to_pylist() == ["1", "2", "3", "9"]
    assert data.metadata.titles.to_pylist() == ["A", "B", None, "Z"]
    assert data.metadata.feature_names == ("year", "genres=Comedy", "genres=Action")
    assert data.metadata.features.tolist() == [[0, 1, 0], [1, 1, 1], [0, 0, 0], [0.5, 0, 0]]


def test_a_table_with_no_header(write):
    data = dataset(RATINGS, "content", items=write("1::A, the first::Crime|Drama\n2::B: more::Drama\n3::C::\n"))
    assert data.metadata.titles.to_pylist() == ["A, the first", "B: more", "C"]
    assert data.metadata.features.tolist() == [[1, 1], [1, 0], [0, 0]]


def test_ancestors_pass_down_through_parents_that_nobody_rated(write):
    data = dataset(RATINGS, "svdfeature", items=write("item,parent\n1,album\nalbum,2\n2,rock|pop\n"))
    assert lineages(data) == {"1": (["2"], 4), "2": (["2"], 3), "3": ([], 0)}
    assert data.metadata.taxonomy.levels.tolist() == [3, 1, 0]


def test_numbered_albums_are_not_mistaken_for_tracks(write):
    items = write("track,album\n1,2\n2,7\n3,7\n")
    with pytest.raises(InputError, match="shared_ids"):
        dataset(RATINGS, "svdfeature", items=items)
    assert lineages(dataset(RATINGS, "svdfeature", items=items, item_columns={"shared_ids": False})) == dict.fromkeys(
        "123", ([], 1)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,parent\n1,2\n2,3\n3,1\n", "cycle: . → . → . → "),
        ("item,title\n1,A\n1,B\n", "line 3: the item '1' is listed again"),
        ("item,title\n01,A\n", "lists no item"),
    ],
)
def test_a_bad_item_table_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        dataset(RATINGS, "svdfeature", items=write(text))


def test_kddcup_files(write, tmp_path):
    write("10|20|30|40|41\n11|None|None\n", "trackData1.txt")
    write("20|30|40\n", "albumData1.txt")
    train = write("0|2\n10\t90\t3\t01:02:03\n30\t0\t4\t00:00:00\r\n\n5|0\n1|1\n11\t50\t0\t23:59:00\n", "trainIdx1.txt")
    data = dataset(
        train, "svdfeature", format="kddcup", items=tmp_path, unlabeled=write("1|1\n10\t9\t00:00:00\n", "testIdx1.txt")
    )
    assert data.users[data.rows.users].tolist() == ["0", "0", "1"]
    assert data.rows.values.tolist() == [90, 0, 50]
    assert data.rows.times.tolist() == [3 * 86_400 + 3723, 4 * 86_400, 86_340]
    assert lineages(data) == {"10": (["30"], 4), "11": ([], 0), "30": (["30"], 1)}
    assert data.unlabeled.counts.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0|2\n1\t5\n", "line 1: 1 rows follow"),
        ("1\t5\n", "must start"),
        ("0|2\n1\t5\n2\tx\n", "line 3: expected"),
        ("0|0\n", "no rows"),
    ],
)
def test_a_bad_kddcup_file_is_named(write, text, message):
    with pytest.raises(InputError, match=message):
        dataset(write(text), "mf", format="kddcup")


def test_recboles_tokens_and_unnamed_flags_are_features(write):
    rows = write("user,item,rating\nann,1,5\nann,2,3\n")
    header = "item_id:token\tmovie_title:token_seq\tyear:token\tclass:token_seq\n"
    metadata = dataset(
        rows, "content", items=write(header + "1\tA b\t1995\tWar Drama\n2\tC\tV\tWar\n", "a.item")
    ).metadata
    assert metadata.titles.to_pylist() == ["A b", "C"]
    assert sorted(name.partition("=")[2] for name in metadata.feature_names) == ["1995", "Drama", "V", "War"]
    metadata = dataset(rows, "content", items=write("1|A|1995|0|1\n2|C|1996|1|1\n", "u.item")).metadata
    assert metadata.features.tolist() == [[0, 1], [1, 1]]


def test_every_column_is_kept_with_its_type(write):
    items = write(
        "item,title,genres,price,in stock,size,zip,weight\n"
        '2,1984,"Drama, War",$12.50,yes,10,01234,"1,234"\n1,A,War,n/a,no,XL,99999,"2,500"\n8,B,,3,,M,,\n9,C,,4,,12,,\n'
    )
    assert dataset(RATINGS, items=items, features=False).metadata.columns.to_pydict() == {
        "item": ["1", "2", None],
        "title": ["A", "1984", None],
        "genres": [["War"], ["Drama", "War"], None],
        "price": [None, 12.5, None],
        "in stock": [False, True, None],
        "size": ["XL", "10", None],
        "zip": ["99999", "01234", None],
        "weight": ["2,500", "1,234", None],
    }
    with pytest.raises(InputError, match=r"the weight .* data\.decimal"):
        dataset(RATINGS, "content", items=items)


def test_a_column_that_the_model_does_not_use_never_stops_a_run(write):
    items = write("item,title,price,product_category\n1.0,A,3,tea\n2.0,B,4,jam\n1.0,A,5,tea\n,,12,\n3,,,\nTotal,,12,\n")
    assert dataset(RATINGS, items=items).metadata.titles.to_pylist() == ["A", "B", None]
    with pytest.raises(InputError, match=r"line 4: .* another price"):
        dataset(RATINGS, "content", items=items)
    names = dataset(RATINGS, "content", items=write("item,product_category\n1,tea\n")).metadata.feature_names
    assert names == ("product_category=tea",)
