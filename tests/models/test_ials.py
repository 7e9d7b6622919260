import numpy as np
import pytest
import scipy.sparse
import torch

import penchant
from tests.support import loader, plays, untrained


def signed_plays():
    matrix = plays()
    matrix.data -= 2  # positives, zeros and negatives
    return matrix


def dense_problem(matrix, confidence, scaling):
    values = torch.tensor(matrix.toarray()).double()
    c = 1 + 40 * (values.abs() if confidence == "linear" else torch.log1p(values.abs() / 2))
    return c, (values > 0).double(), 3 * c.mean(1) ** scaling, 3 * c.mean(0) ** scaling


CASES = pytest.mark.parametrize(("confidence", "scaling"), [("linear", 0), ("log", 0.5)])
SETTINGS = {"factors": 8, "alpha": 40, "epsilon": 2, "regularization": 3}


@CASES
@pytest.mark.parametrize("solver", [{"solver": "exact"}, {"cg_steps": 30}])
def test_users_end_at_the_closed_form(confidence, scaling, solver):
    model = penchant.fit(
        "ials", signed_plays(), epochs=2, confidence=confidence, frequency_scaling=scaling, **SETTINGS, **solver
    ).model
    c, preference, ridge, _ = dense_problem(signed_plays(), confidence, scaling)
    q = model.item_factors.detach().double()
    normal = torch.einsum("ui,if,ig->ufg", c, q, q) + ridge[:, None, None] * torch.eye(8)
    expected = torch.linalg.solve(normal, (c * preference) @ q)
    torch.testing.assert_close(model.user_factors.detach(), expected.float(), atol=2e-3, rtol=1e-2)


@CASES
def test_the_loss_covers_all_pairs_and_an_exact_step_zeroes_its_gradient(confidence, scaling):
    model = untrained(
        "ials", signed_plays(), solver="exact", confidence=confidence, frequency_scaling=scaling, **SETTINGS
    )
    model.on_fit_start()
    [batch] = loader(model).batches(epoch=0)
    with torch.no_grad():
        reported = float(model.fused_step(batch))
    c, preference, user_ridge, item_ridge = dense_problem(signed_plays(), confidence, scaling)
    p, q = model.user_factors.detach().double(), model.item_factors.detach().double()
    expected = (c * (preference - p @ q.T) ** 2).sum() + user_ridge @ p.square().sum(1) + item_ridge @ q.square().sum(1)
    loss = model.loss(batch)
    loss.backward()
    assert [loss.item(), reported] == pytest.approx([float(expected)] * 2, rel=1e-4)
    assert model.user_factors.grad.norm() < 1e-3 * model.item_factors.grad.norm()


def test_damping_divides_the_confidence_by_relative_popularity():
    matrix, settings = plays().toarray(), {"confidence": "linear", "factors": 4, "epochs": 3}
    rarity = (matrix > 0).sum(0) ** -0.5
    weighted = scipy.sparse.csr_matrix(matrix * rarity / rarity[matrix.nonzero()[1]].mean())
    damped = penchant.fit("ials", plays(), popularity_damping=0.5, **settings)
    plain = penchant.fit("ials", weighted, **settings)
    np.testing.assert_allclose(damped.recommend(k=3).score, plain.recommend(k=3).score, atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam", "learning_rate": 0.03}])
def test_beats_popular(listens, settings):
    metrics = penchant.fit("ials", listens, factors=8, refit=False, **settings).metrics
    assert metrics["test"]["ndcg@10"] > 1.3 * metrics["baseline"]["ndcg@10"]


def test_the_unit_of_the_values_does_not_matter():
    seconds, minutes = (penchant.fit("ials", plays() * unit, factors=8, epochs=3).recommend() for unit in (64, 1))
    np.testing.assert_allclose(seconds.score, minutes.score, atol=1e-5)


def test_a_tiny_table_still_gives_personal_scores():
    lists = penchant.fit(
        "ials", scipy.sparse.csr_matrix([[1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0]]), factors=8
    ).recommend([1, 3], k=1)
    assert lists["item"].tolist() == [1, 3]
    assert lists.score.min() > 0.05


@CASES
def test_fold_in_and_explanations_use_the_confidence_of_the_fit(confidence, scaling):
    fit = penchant.fit(
        "ials", signed_plays(), epochs=3, solver="exact", confidence=confidence, frequency_scaling=scaling, **SETTINGS
    )
    c, preference, ridge, _ = dense_problem(signed_plays(), confidence, scaling)
    q = fit.model.item_factors.detach().double()
    shares = (c[4] * preference[4])[:, None] * (
        q @ torch.linalg.solve(q.T @ (c[4, :, None] * q) + ridge[4] * torch.eye(8), q.T)
    )
    lists = fit.recommend(history=signed_plays()[[4]], k=20, exclude_seen=False).sort_values("item")
    np.testing.assert_allclose(lists.score, shares.sum(0), atol=2e-3)
    parts = fit.explain(4, 7).set_index("part").contribution
    assert abs(parts.pop("remainder")) < 2e-3
    np.testing.assert_allclose(parts, shares[parts.index.tolist(), 7], atol=2e-3)


def test_factors_that_shrank_to_nothing_are_like_nothing():
    fit = penchant.fit("ials", plays(), factors=8, epochs=3)
    fit.model.item_factors.data[1] = 1e-25 * fit.model.item_factors.data[0]
    assert sorted(fit.similar(0, k=20)["item"]) == list(range(2, 20))
