import pytest
import torch
from torch.nn.functional import logsigmoid

import penchant
from tests.support import loader, plays, untrained


def dense_factors(model):
    """He et al. (2020), equations 7 and 8, with equal weights for the layers."""
    data = model.data
    users, nodes = data.user_count, data.user_count + data.item_count
    graph = torch.zeros(nodes, nodes)
    graph[data.positives.rows, users + data.positives.indices] = 1
    graph = graph + graph.T
    root = graph.sum(1).clamp(min=1).sqrt()
    graph, embeddings = graph / root / root[:, None], torch.cat([model.user_embeddings, model.item_embeddings])
    layers = [graph.matrix_power(power) @ embeddings for power in range(model.settings.layers + 1)]
    return torch.stack(layers).mean(0).split([users, data.item_count])


@pytest.mark.parametrize("layers", [0, 1, 3])
def test_the_loss_and_its_gradient_are_the_papers(layers):
    model = untrained("lightgcn", plays(), factors=4, layers=layers, regularization=0.3, candidates=1, min_value=2)
    batch = next(loader(model).batches(0))
    (p, q), u, i, j = dense_factors(model), batch.users, batch.positives, batch.negatives[:, 0]
    rows = torch.cat([model.user_embeddings[u], model.item_embeddings[i], model.item_embeddings[j]])
    expected, actual = -logsigmoid((p[u] * (q[i] - q[j])).sum(1)).sum() + 0.15 * rows.square().sum(), model.loss(batch)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in (actual, expected)))


@pytest.mark.parametrize("run", [{"epochs": 3}, {"refit": False, "split": "random", "holdout": 0.2}])
def test_a_trained_model_serves_its_propagated_embeddings(run, monkeypatch):
    monkeypatch.setattr("penchant.training.learner.with_history", lambda model, _: model)
    monkeypatch.setattr(penchant.models.LightGCN, "max_epochs", 30)
    model = penchant.fit("lightgcn", plays(), factors=4, **run).model
    torch.testing.assert_close((model.user_factors, model.item_factors), dense_factors(model))
