import gzip
import random

import pyarrow as pa
import pyarrow.csv
import pytest

from penchant.datamodules.data.settings import DataSettings
from penchant.datamodules.reading import regular, text
from penchant.datamodules.reading.regular import read_regular
from penchant.errors import InputError

COLUMNS = {"item": 3, "user": 0, "time": 1}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(regular, "BLOCK_BYTES", 200)


def by_arrow(content, quoted=True):
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(skip_rows=1, column_names=["user", "time", "unused", "item"]),
        pyarrow.csv.ParseOptions(quote_char=quoted and '"', newlines_in_values=quoted),
        pyarrow.csv.ConvertOptions(include_columns=list(COLUMNS), column_types=dict.fromkeys(COLUMNS, pa.string())),
    )
    return table.to_pydict()


@pytest.mark.parametrize("name, ending", [("rows.csv", "\n"), ("rows.csv.gz", "\r\n")])
def test_plain_rows_are_read_as_arrow_reads_them(tmp_path, name, ending):
    choice = random.Random(0).choice
    cells = ["", '""', '"a,b"', 'a"b', " é ", "\0", *(f"{'x' * (n % 20)}{n % 301}" for n in range(600))]
    lines = [f'{choice(cells)},{choice(cells)},"a ""b""",{choice(cells)}{choice(["", ending])}' for _ in range(3000)]
    content = ending.join(["\ufeffa header", *lines, "the,last,line,unended"]).encode()
    (path := tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert read_regular(path, 1, 4, COLUMNS, ",", True).to_pydict() == by_arrow(content)


@pytest.mark.parametrize("quoted", [True, False])
def test_any_text_is_read_as_arrow_reads_it_or_left_to_arrow(tmp_path, quoted):
    path, draws, read = tmp_path / "rows.csv", random.Random(0), 0
    for _ in range(500):
        fields = ("".join(draws.choices('ab "\r\n,', [9, 9, 2, 5, 1, 1, 1], k=draws.randrange(4))) for _ in range(4))
        path.write_bytes(content := f"a header\n{','.join(fields)}\n1,2,3,4\n".encode())
        if (table := read_regular(path, 1, 4, COLUMNS, ",", quoted)) is not None:
            assert table.to_pydict() == by_arrow(content, quoted)
            read += 1
    assert 100 < read < 400


def test_a_large_file_keeps_its_notes_and_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "LARGE_BYTES", 0)
    rows, settings = b"user,item\n" + b" a,b\n" * 20_000, DataSettings.model_construct(encoding="utf-8", header=None)

    def read(content):
        (path := tmp_path / "rows.csv").write_bytes(content)
        return text.TextTable(path, settings).read({"user": 0, "item": 1}).to_pydict()

    assert read(rows) == read(rows + b"(20000 rows)\n") == {"user": ["a"] * 20_000, "item": ["b"] * 20_000}
    with pytest.raises(InputError, match="line 20002: this is not utf-8"):
        read(rows + b"\xff,b\n")
