"""Answers from a model file's arrays, held to the torch module's, and what happens at the edges of a model."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import penchant
from penchant.models.base.ranker import Ranker
from penchant.serving import search
from penchant.serving.csr import Csr


@pytest.mark.parametrize("seed", range(6))
def test_the_numpy_search_and_the_kernel_are_exact(seed, monkeypatch):
    """Small integers make many ties, and a negative query makes the shortest vectors the best."""
    monkeypatch.setattr(search, "FIRST_BLOCK", 4)
    monkeypatch.setattr(search, "HEAD_FLOATS", 1000)
    random = np.random.default_rng(seed)
    vectors = (random.integers(-2 * (seed % 2), 3, (500, 3)) * random.integers(0, 9, (500, 1))).astype(np.float32)
    queries, k = random.integers(-2, 3, (20, 3)).astype(np.float32), [1, 7, 60][seed % 3]
    seen, allowed = random.random((20, 500)) < 0.2, random.random(500) < [0.1, 0.9][seed // 3]
    scores = np.where(seen | ~allowed, -np.inf, queries @ vectors.T)
    best = np.argsort(-scores, stable=True)[:, :k]
    best[np.take_along_axis(scores, best, 1) == -np.inf] = -1
    for bulk in (False, True):
        found, _ = search.ItemIndex(vectors).search(allowed, bulk)(queries, k, Csr.from_pairs(*seen.nonzero(), 20))
        np.testing.assert_array_equal(found, best)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ials", {"popularity_damping": 0.3, "half_life": False, "trend": False}),
        ("ials", {"confidence": "linear", "half_life": "20d", "trend": 0.5, "trend_weight": 0.3}),
        ("ials", {"half_life": False, "trend": 0.5}),
        ("bpr", {"half_life": "20d"}),
        ("softmax", {}),
    ],
)
def test_closed_forms_give_what_the_module_gives(name, settings, service):
    rows = service.events().drop(columns="rating")
    repeats = rows[::3].assign(time=rows.time - 9 * 86_400, plays=3)
    rows = pd.concat([rows.assign(plays=rows.plays.where(rows.index % 9 > 0, -2)), repeats])
    model = penchant.fit(name, rows, min_value=2, factors=8, epochs=4, **settings)
    assert model._served.closed_form is not None
    parts, [user] = model.explain("ann", model.items.text[3].as_py()), model.users.find(["ann"]).tolist()
    expected = Ranker(model.model).explain(user, 3)
    expected = {part if isinstance(part, str) else model.items.text[part].as_py(): x for part, x in expected.items()}
    assert dict(zip(parts.part, parts.contribution, strict=True)) == pytest.approx(expected, abs=2e-5)
    if name == "ials":  # a few users are fitted in NumPy, and many by the module
        few, many = (model.recommend("bo", history=history) for history in (rows[rows.user.isin(["ann", "bo"])], rows))
        pd.testing.assert_frame_equal(few, many, atol=2e-5)


SCRIPT = """
import sys, penchant
for name in ("ials", "svdpp"):
    model = penchant.load(name)
    item = model.recommend("ann", where={"level": {"min": 0}}, max_per={"level": 5}, diversity=0.1)["item"][0]
    model.recommend(), model.predict([("ann", item)]), model.similar(item), model.audience(item), model.inspect()
    model.recommend("stranger", deny={"stranger": [item]}), model.export(name)
model = penchant.load("ials")
model.explain("ann", item), model.recommend(history=[item])
from penchant.cli import commands
for line in ("recommend ials --user ann", "recommend svdpp --all --output all.csv"):
    commands.app(line.split(), standalone_mode=False)
print(sorted({"torch", "numba", "lightning"} & set(sys.modules)))
"""


def test_an_inner_product_is_served_without_torch(ratings, tmp_path):
    items = ratings[["item"]].drop_duplicates().assign(level=lambda table: table.index % 3)
    for name, settings in {"ials": {"half_life": "30d", "trend": 0.5}, "svdpp": {}}.items():
        model = penchant.fit(name, ratings, items=items, factors=8, epochs=1, **settings)
        model.save(tmp_path / name / "model.safetensors")
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("[]\n"), done.stdout + done.stderr


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "penchant", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "audience" in done.stdout and " typer\n" in done.stderr and " numpy\n" not in done.stderr


def test_a_list_of_items_is_one_visitors_history(listens):
    items = listens[["item"]].drop_duplicates().assign(title=lambda table: table["item"].str.upper())
    model, names = penchant.fit("ials", listens, items=items, min_value=2, factors=8, epochs=4), items["item"][:3]
    typical = listens.plays[listens.plays >= 2].median()
    expected = model.recommend(history=pd.DataFrame({"user": "visitor", "item": names, "plays": typical}))
    assert set(expected.source) == {"model"}
    for history in (names.tolist(), names, [*names.str.upper(), "no such item"]):
        pd.testing.assert_frame_equal(model.recommend(history=history), expected)
    assert set(model.recommend(history=[]).source) == set(model.recommend("stranger").source)


@pytest.mark.parametrize("name", ["ials", "bpr"])
def test_what_training_never_touched_is_not_passed_off_as_the_models(name, listens):
    strangers = penchant.fit("popular", listens, min_value=2).recommend("stranger", 4)["item"].tolist()
    extra = pd.DataFrame({"user": ["grump", "leaver"], "item": [strangers[0], "orphan"], "plays": [1, 5]})
    model = penchant.fit(name, pd.concat([listens, extra]), min_value=2, factors=8, epochs=2).forget("leaver")
    lists = model.recommend("grump", 3)
    assert lists["item"].tolist() == strangers[1:] and "model" not in set(lists.source)
    assert "orphan" not in set(model.recommend("ann", 1000)["item"])
    assert model.predict([("ann", "orphan")]).source.item() == "unknown item"
    for question in (lambda: model.similar("orphan"), lambda: model.audience("orphan")):
        with pytest.raises(penchant.InputError, match="no rows in training"):
            question()
    with pytest.raises(penchant.InputError, match="no positive rows"):
        model.similar(user="grump")
