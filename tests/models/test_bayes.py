import numpy as np
import pandas as pd
import pytest
import torch

import penchant
from penchant.models import Bayes


@pytest.mark.parametrize("terms", [[], ["implicit", "date", "session", "time_factors", "taxonomy", "neighbors"]])
def test_a_prediction_is_the_mean_of_the_kept_draws_predictions(terms, ratings, service, monkeypatch):
    """The chain and the tables state z in two separate ways."""
    draws, keep = {}, Bayes._keep

    def watched(model, slot):
        chain = model.chain
        draws[slot] = chain.targets - chain.errors([block.sums() for block in chain.blocks])
        keep(model, slot)

    monkeypatch.setattr(Bayes, "_keep", watched)
    model = penchant.fit(
        "bayes", ratings, items=service.item_table(), terms=terms, factors=4, samples=5, epochs=14
    ).model
    assert len(draws) == model.kept == 5
    z = model.logits(model.data.seen.rows, model.data.seen.indices, model.data.times)
    torch.testing.assert_close(z, torch.stack(list(draws.values())).mean(0), atol=1e-4, rtol=0)


def test_the_chain_finds_planted_factors_and_each_users_noise(monkeypatch):
    random = np.random.default_rng(0)
    truth, noise = random.normal(size=(60, 2)) @ random.normal(size=(2, 200)), np.repeat([0.2, 0.8], 30)
    users, items = np.indices(truth.shape).reshape(2, -1)
    frame = pd.DataFrame({"user": users, "item": items, "rating": random.normal(truth[users, items], noise[users])})
    monkeypatch.setattr(Bayes, "on_fit_end", lambda model: None)
    model = penchant.fit("bayes", frame, terms=[], factors=4, epochs=80, noise_prior=1)
    assert np.std(model.predict(frame).score - truth.ravel()) < 0.1
    careful, careless = model.model.chain.user_precision.view(2, 30).mean(1)
    assert careful / careless == pytest.approx((0.8 / 0.2) ** 2, rel=0.2)


def test_beats_mf(ratings):
    bayes, mf = (
        penchant.fit(name, ratings, factors=8, refit=False).metrics["test"]["rmse"] for name in ("bayes", "mf")
    )
    assert bayes < mf
