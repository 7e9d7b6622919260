from collections import Counter
from itertools import pairwise

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import cross_entropy

import penchant
from penchant.datamodules import SequencesDataModule
from penchant.datamodules.sequences import PADDING
from penchant.models import SASRec
from tests.support import loader, untrained

ITEMS = 40


def walks(users=120):
    """Each user walks some steps round a ring of items, forwards or backwards. The rows are shuffled."""
    random, rows = np.random.default_rng(0), []
    for user in range(users):
        start, way = random.integers(ITEMS), random.choice([-1, 1])
        rows += [(user, (start + way * step) % ITEMS, 1e9 + step) for step in range(random.integers(1, 14))]
    return pd.DataFrame(rows, columns=["user", "item", "time"]).sample(frac=1, random_state=0)


def histories(data):
    rows = pd.DataFrame({"user": data.seen.rows, "item": data.seen.indices, "time": data.times})
    return rows.sort_values("time").groupby("user")["item"].agg(list)


def test_an_epoch_holds_each_step_of_each_user_once():
    model = untrained("sasrec", walks(), length=5, batch_size=64)
    steps = Counter()
    for batch in loader(model).batches(epoch=3):
        real = batch.users != PADDING
        steps.update(zip(*(part[real].tolist() for part in (batch.users, batch.items, batch.targets)), strict=True))
    assert steps == Counter((user, *step) for user, items in histories(model.data).items() for step in pairwise(items))


def test_a_repeat_is_a_step_of_its_own(write):
    model = untrained("sasrec", write("ann a b a a c\n"), format="sequences")
    [batch] = loader(model).batches(epoch=0)
    assert (batch.items[0, :4].tolist(), batch.targets[0, :4].tolist()) == ([0, 1, 0, 0], [1, 0, 0, 2])


def test_the_items_of_one_basket_come_in_any_order():
    batches = loader(untrained("sasrec", pd.DataFrame({"user": 1, "item": [1, 2, 3], "time": 1e9}))).batches
    assert {int(next(batches(epoch)).items[0, 0]) for epoch in range(20)} == {0, 1, 2}


def test_the_loss_is_the_softmax_of_each_prefix_encoded_alone():
    """So a place sees no later item, no other user and no padding."""
    model = untrained("sasrec", walks(8), factors=8, length=9, dropout=0, negatives=ITEMS, temperature=0.2)
    batch, expected = next(loader(model).batches(0)), 0
    for row, place in (batch.users != PADDING).nonzero().tolist():
        prefix = batch.items[row, : place + 1][batch.users[row, : place + 1] == batch.users[row, place]][None]
        state = model.encode(model.item_table[prefix], torch.zeros_like(prefix))[0, -1]
        expected += cross_entropy(model.vectors().items @ state / 0.2, batch.targets[row, place])
    torch.testing.assert_close(model.loss(batch), expected)


def test_a_user_is_known_by_their_latest_items():
    model = untrained("sasrec", walks(8), factors=8, length=4)
    for user, items in histories(model.data).items():
        latest = torch.tensor([items[-4:]])
        torch.testing.assert_close(
            model.user_factors[user], model.encode(model.item_table[latest], torch.zeros_like(latest))[0, -1]
        )


def test_it_learns_which_way_a_visitor_is_walking():
    data = SequencesDataModule(walks(400), split="last", holdout=1)
    model = SASRec(factors=32, layers=1, length=8, dropout=0, learning_rate=0.01, negatives=30)
    lightning.Trainer(max_epochs=25, logger=False, enable_checkpointing=False, accelerator="cpu").fit(model, data)
    for items, expected in ([5, 6, 7], 8), ([9, 8, 7], 6):
        history = pd.DataFrame({"user": "visitor", "item": items, "time": [2e9, 2e9 + 1, 2e9 + 2]})
        lists = penchant.Recommender.from_model(model).recommend(history=history, k=1, exclude_seen=False)
        assert lists["item"].tolist() == [expected]


def test_an_item_with_no_rows_follows_from_its_features():
    """Item n has the colour n % 4, so a walk goes round the colours. Items 40 to 43 are new."""
    items = pd.DataFrame({"item": range(ITEMS + 4), "colour": ["red", "green", "blue", "grey"] * (ITEMS // 4 + 1)})
    settings = {"factors": 16, "layers": 1, "length": 8, "dropout": 0, "id_dropout": 0.5, "learning_rate": 0.01}
    fit = penchant.fit(
        "sasrec", walks(300), items=items, item_columns={"features": ["colour"]}, epochs=15, threads=1, **settings
    )
    for history, expected in ([5, 6, 7], 40), ([8, 7, 6], 41):
        [best] = fit.recommend(history=history, allow=range(ITEMS, ITEMS + 4), k=1).itertuples()
        assert (best.item, best.source) == (expected, "features")


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (walks().drop(columns="time"), {}, "needs the order"),
        (walks().drop_duplicates("user"), {}, "No user has two positives"),
        (walks(), {"heads": 3}, "model.heads=3 is not valid: it should divide model.factors"),
    ],
)
def test_what_it_cannot_learn_from_is_refused(rows, settings, message):
    with pytest.raises(penchant.InputError, match=message):
        penchant.fit("sasrec", rows, epochs=1, **settings)
