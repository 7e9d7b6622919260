import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from penchant.datamodules.data.tensors import from_tensors, to_tensors
from penchant.datamodules.features.words import terms_of
from penchant.datamodules.reading.item_table import read_items
from penchant.errors import InputError
from tests.support import dataset

ROWS = pd.DataFrame({"user": ["a", "a", "b"], "item": [1, 2, 3]})


def features_of(side="item", **settings):
    return dataset(ROWS, **settings).everything().features(side)


def as_frame(features):
    return pd.DataFrame(features.to_scipy().toarray(), columns=features.names)


def items(**columns):
    return pd.DataFrame(columns).rename(lambda row: row + 1).reset_index(names="item")


def test_text_is_the_tf_idf_of_words_and_pairs_that_several_items_have():
    texts = ["Red tea mug, red", "red tea pot", "BLUE tea mug", "", "lamp"]
    ours = as_frame(features_of(items=items(description=texts))).drop(columns="average")
    oracle = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    expected = pd.DataFrame(oracle.fit_transform(texts).toarray(), columns=oracle.get_feature_names_out())
    shared = expected.loc[:, (expected > 0).sum() > 1].add_prefix("description=")
    pd.testing.assert_frame_equal(ours, shared, check_like=True, check_dtype=False, check_column_type=False, atol=1e-4)


def test_text_without_spaces_is_split_into_characters_and_marks_stay_in_their_words():
    rows, terms = terms_of(pd.Series(["緑茶ＡＢ", "हिंदी"]))
    assert sorted(zip(rows.tolist(), terms.to_pylist(), strict=True)) == sorted(
        [(0, "緑"), (0, "茶"), (0, "ab"), (0, "緑 茶"), (0, "茶 ab"), (1, "हिंदी")]
    )


def test_a_number_is_shared_between_quantiles_and_a_later_one_uses_the_same():
    data = dataset(ROWS, items=items(price=[0, 10, 20, 30, 1e9, None]))
    later = read_items(pd.DataFrame({"item": [7, 8], "Price": [12.5, -4]}), data.settings)
    table = as_frame(data.metadata.sparse_features.with_table(later, data.items)[0]).drop(columns="average")
    assert table.to_numpy().tolist() == [*np.eye(5).tolist(), [0] * 5, [0, 0.75, 0.25, 0, 0], [1, 0, 0, 0, 0]]


def test_a_later_table_replaces_only_the_columns_and_rows_that_it_has():
    data = dataset(ROWS, items=items(genres=["x|y", "x", "y"], brand=["p", "p", "q"]))
    later = read_items(pd.DataFrame({"item": [2, 9], "genres": ["y", "never seen"]}), data.settings)
    features, ids = data.metadata.sparse_features.with_table(later, data.items)
    present = [row.index[row != 0].tolist()[1:] for _, row in as_frame(features).iterrows()]
    assert present == [["genres=x", "genres=y", "brand=p"], ["genres=y", "brand=p"], ["genres=y"], []]
    assert ids.values.to_pylist() == [1, 2, 3, 9] and features.described.all()


@pytest.mark.parametrize("cells", [[[1.0, 2.0], [3.0, 2.0], None], ["[1, 2]", "3 2e0", ""]])
def test_a_vector_is_centred_and_scaled(cells):
    assert features_of(items=items(embedding=cells)).to_scipy().toarray()[:, 1:].tolist() == [[-1, 0], [1, 0], [0, 0]]


def test_a_faulty_column_stops_a_run_only_if_it_was_asked_for(caplog):
    table = items(embedding=["1 2", "3 4", "5 x"], brand="p")
    assert features_of(items=table).names == ["average", "brand=p"] and "embedding is not a feature" in caplog.text
    with pytest.raises(InputError, match="embedding should be a list of 2 numbers"):
        features_of(items=table, item_columns={"vector": "embedding"})


def test_urls_ids_and_names_are_never_guessed_to_be_features():
    urls = ["https://shop.example/a"] * 3
    assert features_of(items=items(title="a b", text=urls, type=urls, maker_id=7, barcode=[5, 6, 7])) is None
    users = pd.DataFrame({"user": list("abc"), "last_name": "Li", "site": urls, "store_id": 1, "age": "30-39"})
    assert features_of("user", users=users).names == ["average", "age=30-39"]
    stated = features_of(items=items(maker_id=[7, 7, 8]), item_columns={"features": "maker_id"})
    assert stated.names == ["average", "maker_id=7"]


def test_features_are_kept_as_tensors_and_checked_on_the_way_back():
    data = dataset(ROWS, items=items(text=["a b", "a c", "b"], price=3)).everything()
    tensors = to_tensors(data)
    restored = from_tensors(tensors, (2, 3), None, None, ())
    pd.testing.assert_frame_equal(as_frame(restored.features("item")), as_frame(data.features("item")))
    tensors["item_features.indices"] = tensors["item_features.indices"] + 1
    with pytest.raises(ValueError, match="out of bounds"):
        from_tensors(tensors, (2, 3), None, None, ())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": "any", "items": items(brand=["p", "p"])}, "no text to encode"),
        ({"user_columns": {"features": "age"}}, "data.users is not"),
        ({"users": pd.DataFrame({"user": ["z"], "age": [3]})}, "lists no user"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        dataset(ROWS, **settings)
