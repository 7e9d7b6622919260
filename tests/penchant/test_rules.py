"""Business rules, held to brute force on the whole ranking."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import penchant
from penchant.datamodules.data.synthetic import generate

EVENTS = generate(users=60, items=200, events=3000).events().drop(columns="plays")
NAMES, RANDOM = sorted(set(EVENTS["item"])), np.random.default_rng(0)
ITEMS = pd.DataFrame(
    {
        "item": NAMES,
        "brand": RANDOM.choice(["a", "b", "c", "d", "rare", None], len(NAMES), p=[0.5, 0.2, 0.14, 0.13, 0.02, 0.01]),
        "price": RANDOM.integers(1, 40, len(NAMES)),
        "in_stock": RANDOM.random(len(NAMES)) < 0.7,
        "tags": ["|".join(RANDOM.choice(list("uvwxyz"), RANDOM.integers(1, 3), replace=False)) for _ in NAMES],
    }
)
METADATA = ITEMS.set_index("item").to_dict("index")
USERS = [*sorted(set(EVENTS.user))[:11], "stranger"]
PAIRS = pd.DataFrame(
    [(user, item) for user in USERS[1:] for item in RANDOM.choice(NAMES, 70)], columns=["user", "item"]
)
LISTED = set(map(tuple, PAIRS.to_numpy()))


@pytest.fixture(scope="module", params=["ials", "itemknn", "cf"])
def model(request):
    return penchant.fit(request.param, EVENTS, items=ITEMS, epochs=3, device="cpu")


@pytest.fixture(scope="module")
def ials():
    return penchant.fit("ials", EVENTS, items=ITEMS, factors=8, epochs=3, device="cpu")


def brute_force(model, k, keeps, max_per):
    lists = []
    for user, ranking in model.recommend(USERS, len(NAMES)).groupby("user", sort=False)["item"]:
        used, chosen = Counter(), []
        for item in ranking:
            values = [(name, METADATA[item][name]) for name in max_per if pd.notna(METADATA[item][name])]
            groups = [(name, part) for name, value in values for part in str(value).split("|")]
            if len(chosen) < k and keeps(user, item, METADATA[item]) and all(used[g] < max_per[g[0]] for g in groups):
                chosen.append([user, item])
                used.update(groups)
        lists += chosen
    return lists


@pytest.mark.parametrize("max_per", [{}, {"brand": 1}, {"brand": 3, "tags": 2}])
@pytest.mark.parametrize(
    ("rules", "keeps"),
    [
        ({}, lambda user, item, metadata: True),
        (
            {"where": {"brand": ["a", "rare"], "price": {"above": 3, "max": 20}, "in_stock": True}},
            lambda user, item, metadata: (
                metadata["brand"] in ("a", "rare") and 3 < metadata["price"] <= 20 and metadata["in_stock"]
            ),
        ),
        (
            {"where": {"tags": {"in": ["u", "v"], "not": "z"}}, "deny": NAMES[:50]},
            lambda user, item, metadata: (
                {"u", "v"} & {*metadata["tags"]} and "z" not in metadata["tags"] and item > NAMES[49]
            ),
        ),
        ({"deny": PAIRS}, lambda user, item, metadata: (user, item) not in LISTED),
        (
            {"allow": PAIRS.groupby("user")["item"].agg(list).to_dict(), "where": {"price": {"min": 9}}},
            lambda user, item, metadata: (user, item) in LISTED and metadata["price"] >= 9,
        ),
    ],
)
def test_a_list_is_the_best_that_satisfies_the_rules(model, rules, keeps, max_per):
    expected = brute_force(model, 8, keeps, max_per)
    together = model.recommend(USERS, 8, max_per=max_per, **rules)
    assert together[["user", "item"]].to_numpy().tolist() == expected
    alone = model.recommend(USERS[3], 8, max_per=max_per, **rules)  # by NumPy, where a batch takes the kernel
    assert alone[["user", "item"]].to_numpy().tolist() == [pair for pair in expected if pair[0] == USERS[3]]


def test_a_filter_may_be_a_table_or_a_file_of_items_or_of_pairs(ials, tmp_path):
    best = ials.recommend(USERS[:2], 3)
    for rows, others_lose_it in ((best[["item"]][:1], True), (best[["user", "item"]][:1], False)):
        rows.to_csv(tmp_path / "deny.csv", index=False)
        for deny in (rows, tmp_path / "deny.csv", str(tmp_path / "deny.csv")):
            lists = ials.recommend(USERS[:2], 1000, deny=deny, exclude_seen=False)
            assert lists.user[lists["item"] == best["item"][0]].tolist() == ([] if others_lose_it else [USERS[1]])
    assert set(ials.recommend(allow=PAIRS).user) == set(PAIRS.user)


def test_a_fresh_item_table_overrides_the_models(ials, tmp_path):
    ials.save(tmp_path)
    stock, model = pd.DataFrame({"item": NAMES[:40], "price": 1, "stock": [0, 5] * 20}), penchant.load(tmp_path)
    where = {"stock": {"min": 1}, "price": 1, "brand": "a"}
    lists = model.recommend("stranger", 100, where=where, items=stock)
    assert set(lists["item"]) == {item for item in NAMES[1:40:2] if METADATA[item]["brand"] == "a"}
    dear = model.update([], items=stock.assign(price=99)).recommend("stranger", 999, where={"price": {"min": 39}})
    assert set(dear["item"]) == {*NAMES[:40], *ITEMS["item"][ITEMS.price >= 39]}


def test_diversity_is_maximal_marginal_relevance(ials):
    pool = ials.recommend(USERS[0], 100)
    vectors = ials.model.item_factors.detach().numpy()[ials.items.find(pool["item"].tolist())]
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    relevance, chosen = (pool.score - pool.score.min()) / np.ptp(pool.score), []
    for _ in range(10):
        others = [n for n in range(100) if n not in chosen]
        chosen += [max(others, key=lambda n: 0.4 * relevance[n] - 0.6 * max([0, *unit[chosen] @ unit[n]]))]
    assert ials.recommend(USERS[0], diversity=0.6)["item"].tolist() == pool["item"][chosen].tolist()
    assert chosen != list(range(10))


def test_diversity_works_with_quotas_for_any_model(model):
    plain, varied = (model.recommend(USERS, max_per={"brand": 3}, diversity=weight) for weight in (0, 0.8))
    assert len(varied) == len(plain) and varied.score.sum() < plain.score.sum()
    assert varied.merge(ITEMS).groupby(["user", "brand"]).size().max() == 3


def test_evaluate_measures_the_lists_that_the_rules_give(ials):
    later = (
        PAIRS[~PAIRS.user.eq("stranger")].drop_duplicates().merge(EVENTS[["user", "item"]].assign(old=1), how="left")
    )
    later, rules = later[later.old.isna()][["user", "item"]], {"where": {"in_stock": True}, "max_per": {"brand": 3}}
    hits = len(ials.recommend(later.user.unique(), **rules).merge(later))
    metrics = ials.evaluate(later, **rules)
    assert metrics["precision@10"] == pytest.approx(hits / 10 / later.user.nunique())
    assert metrics["precision@10"] != ials.evaluate(later)["precision@10"] and "auc" not in metrics


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"prize": 3}}, "column prize, which the item table lacks. Did you mean price?"),
        ({"max_per": {"artist": 2}}, "max_per names the column artist"),
        ({"where": {"price": {"min": 99}}}, "where price: .* leaves no item"),
        ({"where": {"brand": "a"}, "deny": NAMES}, "deny leaves no item"),
        ({"where": {"price": {"lt": 9}}}, "the test lt"),
        ({"where": {"price": "cheap"}}, "holds numbers"),
        ({"where": {"brand": {"max": 20}}}, "holds text"),
        ({"where": "price < 20"}, "takes a dict"),
        ({"max_per": {"brand": 0}}, "at least 1"),
        ({"diversity": 2}, "from 0 to 1"),
        ({"allow": ["nothing"]}, "none of the items in allow"),
        ({"deny": "denied.csv"}, "neither a file nor an item"),
        ({"deny": [[1, 2, 3]]}, "deny= takes"),
        ({"items": pd.DataFrame({"item": ["x"], "stock": [1]})}, "none of the model's items"),
    ],
)
def test_a_rule_that_cannot_apply_is_named(ials, rules, message):
    with pytest.raises(penchant.InputError, match=message):
        ials.recommend(USERS[0], **rules)
