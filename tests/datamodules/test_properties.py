"""Round trips of generated input, and fuzzing: any bytes give rows or an InputError."""

import csv
import io

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from penchant import InputError
from penchant.datamodules.data.ids import Ids
from tests.datamodules.test_reading import rows_of
from tests.support import dataset

quick = settings(
    max_examples=100, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
words = st.text("ab07-.,;|:' é東\"", min_size=1, max_size=6).filter(lambda word: word == word.strip(' "'))
tokens = st.text("ab07-é東", min_size=1, max_size=4)


@quick
@given(st.lists(st.tuples(words, words, st.integers(-9, 999)), min_size=1, max_size=8), st.sampled_from(",;|\t"))
@example([("a;b", "c|d", 1)] * 3, ",")
def test_a_table_comes_back_as_written(write, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("user", "item", "value"), *rows])
    assert rows_of(write(text.getvalue())) == sorted(rows)


@quick
@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1) | st.lists(words, min_size=1), st.lists(words))
def test_ids_map_one_to_one_in_any_order(cells, more):
    ids, numbers = Ids.encode(pa.chunked_array([cells]))
    assert ids[numbers].tolist() == cells
    assert len(ids) == len(set(cells))
    assert Ids.encode(pa.chunked_array([cells[::-1]]))[0].values == ids.values
    assert ids.find([str(cell) for cell in cells]).tolist() == numbers.tolist()
    if more:
        other, places = Ids.encode(pa.chunked_array([more]))
        both, renumber = ids.extended(other)
        assert both.text.take(renumber[places]).to_pylist() == more
        assert both.text[: len(ids)] == ids.text


@quick
@given(st.lists(st.lists(tokens, min_size=2, max_size=5), min_size=1, max_size=5), st.sampled_from([" ", "\t", "  "]))
def test_lists_come_back_as_written(write, lines, space):
    pairs = sorted((user, item) for user, *items in lines for item in items)
    assert rows_of(write("\r\n".join(map(space.join, lines))), format="adjacency") == pairs
    blocks = (f"{user}|{len(items)}\n" + "".join(f"{item}{space}50\n" for item in items) for user, *items in lines)
    assert rows_of(write("".join(blocks)), format="kddcup") == [(*pair, 50) for pair in pairs]


PIECES = [
    b"0|1\n",
    b"1|2\n",
    b"7\t50\t3\t01:02:03\n",
    b"7\t50\n",
    b"\xff",
    b"\xef\xbb\xbf",
    b"9" * 30,
    b"1e999",
    b"nan",
]
PIECES += [*map(str.encode, '07|:.-,;"\t\n\r \0\x0b\x0c\x1c\x85\xa0\u2028٣'), b"user,item\n", b"::"]


@pytest.mark.parametrize("format", ["adjacency", "kddcup", "table"])
@settings(quick, max_examples=200)
@given(content=st.lists(st.sampled_from(PIECES), max_size=14).map(b"".join))
@example(content=b"0|1\na\x0b,7\t50\t3\t01:02:03\n")
def test_any_bytes_give_rows_or_a_message(tmp_path, format, content):
    (tmp_path / "file").write_bytes(content)
    try:
        data = dataset(tmp_path / "file", format=format)
    except InputError as error:
        assert str(tmp_path) in str(error)
    else:
        assert all(data.users.text.to_pylist()) and all(data.items.text.to_pylist())
        assert data.rows.users.max() == len(data.users) - 1 and data.rows.items.max() == len(data.items) - 1


@quick
@given(st.lists(st.text('ab ,"\n', max_size=5), min_size=2, max_size=6), st.integers(0, 5))
def test_quoted_notes_lose_no_row_and_an_unclosed_quote_is_refused(write, notes, broken):
    def table(notes):
        return write("user,item,note\n" + "".join(f"u{n},a,{note}\n" for n, note in enumerate(notes)) + "z,a,end\n")

    quoted = ['"' + note.replace('"', '""') + '"' for note in notes]
    assert len(rows_of(table(quoted))) == len(notes) + 1
    quoted[broken % len(notes)] = '"open'
    with pytest.raises(InputError, match="line"):
        dataset(table(quoted))
