import pandas as pd
import pytest
import scipy.sparse

import penchant
from penchant import InputError
from tests.support import dataset


def test_sparse_numeric_ids_cost_nothing():
    model = penchant.fit("ials", pd.DataFrame({"user": [10**15, 2], "item": [3, 10**18]}), epochs=1)
    assert len(model.model.user_factors) == len(model.model.item_factors) == 2
    assert model.recommend(10**15)["item"].tolist() == [10**18]


def test_a_matrix_past_the_limit():
    with pytest.raises(InputError, match="1,000,000,000,000 columns, which is past the limit"):
        dataset(scipy.sparse.coo_array(([1], ([0], [5])), (2, 10**12)))


@pytest.mark.parametrize(
    ("format", "text"), [("table", "user,item\nann,{}"), ("adjacency", "a b\na {}"), ("kddcup", "0|1\n{}\t5")]
)
def test_an_id_past_the_limit(write, format, text):
    assert len(dataset(write(text.format("x" * 4096)), format=format).items.text[-1].as_py()) == 4096
    with pytest.raises(InputError, match=r"line 2: .*limit of 4,096"):
        dataset(write(text.format("x" * 4097)), format=format)


def test_what_cannot_fit_is_refused_with_its_size(monkeypatch, listens, tmp_path):
    wide = scipy.sparse.coo_array(([1, 1], ([0, 1], [0, 1])), (2**16, 2**16))
    model = penchant.fit("popular", wide, epochs=1)
    for module in ("training.devices", "datamodules.data.limits"):
        monkeypatch.setattr(f"penchant.{module}.free_memory", lambda: 2**29)
    with pytest.raises(InputError, match=r"needs about 1\.0 GiB, but 0\.5 GiB are free"):
        penchant.fit("ials", wide, factors=2048)
    with pytest.raises(InputError, match=r"needs about 160\.0 GiB.*recommend_in_batches"):
        model.recommend(k=10**9)
    with (tmp_path / "huge.csv").open("w") as file:
        file.write("user,item\n" + "1,2\n" * 20_000)
        file.truncate(2**30)
    with pytest.raises(InputError, match=r"Reading about .* rows .* needs about 3\.0 GiB"):
        dataset(tmp_path / "huge.csv")


def test_a_list_past_the_limit(monkeypatch, listens):
    monkeypatch.setattr("penchant.serving.arguments.MAX_LIST", 100)
    with pytest.raises(InputError, match="k=101 is past the limit"):
        penchant.fit("popular", listens, epochs=1).recommend("ann", k=101)


def test_rows_in_memory_past_the_limit(monkeypatch):
    monkeypatch.setattr("penchant.datamodules.data.limits.MAX_ROWS", 2)
    for source in (pd.DataFrame({"user": [1, 2, 3], "item": 1}), scipy.sparse.eye_array(3)):
        with pytest.raises(InputError, match="3 rows, which is past the limit"):
            dataset(source)
