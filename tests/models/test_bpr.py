import copy

import pandas as pd
import pytest
import torch

import penchant
from penchant import kernels
from tests.support import loader, plays, untrained


@pytest.mark.parametrize(("factors", "candidates"), [(1, 1), (8, 1), (50, 4)])
def test_the_kernel_equals_autograd_one_triple_at_a_time(factors, candidates, backend):
    strengths = {"regularization": 0.1, "positive_regularization": 0.2, "negative_regularization": 0.3}
    fused = untrained("bpr", plays(), factors=factors, candidates=candidates, learning_rate=0.02, **strengths)
    torch.nn.init.normal_(fused.user_factors), torch.nn.init.normal_(fused.item_factors, std=0.3)
    reference = copy.deepcopy(fused)
    optimizer = torch.optim.SGD(reference.parameters(), lr=0.02)
    batch = next(loader(fused).batches(epoch=0))
    for n in range(0, len(batch), 1 if backend == "numba" else 6):
        triple = batch[torch.tensor([n])]
        optimizer.zero_grad()
        reference.loss(triple).backward()
        optimizer.step()
        with torch.no_grad():
            fused.fused_step(triple)
    torch.testing.assert_close(fused.state_dict(), reference.state_dict(), atol=1e-4, rtol=1e-4)


def test_a_whole_batch_on_threads_follows_the_gradient_and_reports_the_loss(backend):
    model = untrained("bpr", plays(300, 200), factors=8, candidates=1, regularization=0, learning_rate=1e-4)
    batch, before = next(loader(model).batches(epoch=0)), model.item_factors.detach().clone()
    loss = model.loss(batch)
    loss.backward()
    with torch.no_grad():
        assert float(model.fused_step(batch)) == pytest.approx(loss.item(), rel=1e-3)
        torch.testing.assert_close((before - model.item_factors) / 1e-4, model.item_factors.grad, atol=0.01, rtol=0.02)


def test_the_hardest_candidate_of_a_large_table_is_found_to_within_rounding(monkeypatch):
    monkeypatch.setattr("penchant.kernels.cpu.pairwise_sgd.CACHED_FLOATS", 0)
    users, items, candidates = torch.randn(500, 40), torch.randn(30, 40), torch.randint(1, 30, (500, 8)).int()
    items[0], scores = 0, (users @ items.T).gather(1, candidates.long())
    losses = torch.nn.functional.softplus(scores.amax(1)).sum()  # of a positive whose score is 0
    numbers = torch.arange(500).int()
    loss = kernels.pairwise_sgd(users, items, numbers, 0 * numbers, candidates, 0.0, (0, 0, 0), seed=0)
    assert loss == pytest.approx(losses.item(), rel=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{}, {"sampler": "popularity", "candidates": 2}, {"optimizer": "adam", "batch_size": 1024, "candidates": 1}],
)
def test_every_route_beats_popular(listens, settings):
    metrics = penchant.fit("bpr", listens, factors=8, refit=False, **settings).metrics
    assert metrics["test"]["ndcg@10"] > 1.15 * metrics["baseline"]["ndcg@10"]


def test_learns_given_triples():
    """Even users prefer lower numbers, and odd users higher ones."""
    rows = [
        (user, *((low, high) if user % 2 == 0 else (high, low)))
        for user in range(40)
        for low in range(12)
        for high in range(low + 1, 12)
    ]
    triples = pd.DataFrame(rows, columns=["user", "preferred", "other"])
    metrics = penchant.fit("bpr", triples, format="triples", factors=8).metrics
    assert metrics["test"]["pairwise_accuracy"] > 0.75 > metrics["baseline"]["pairwise_accuracy"]


def test_a_user_with_every_item_is_skipped_and_gets_an_empty_list(caplog):
    frame = pd.DataFrame({"user": ["all", "all", "all", "one"], "item": list("abca")})
    with caplog.at_level("INFO", "penchant"):
        lists = penchant.fit("bpr", frame, factors=8).recommend()
    assert "Skipping 1 user " in caplog.text
    assert sorted(zip(lists.user, lists["item"], strict=True)) == [("one", "b"), ("one", "c")]


def test_divergence_names_the_remedy(listens):
    with pytest.raises(penchant.InputError, match=r"diverged.*learning_rate below 50"):
        penchant.fit("bpr", listens, factors=8, learning_rate=50)
