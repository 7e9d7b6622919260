import torch

import penchant
from tests.support import loader, plays, untrained


def test_the_loss_and_its_gradient_are_those_of_each_like_on_its_own():
    model = untrained("softmax", plays(), factors=8, dropout=0, temperature=0.2, negative_weight=1.3, batch_size=999)
    [batch] = loader(model).batches(0)
    users, items, _ = batch.observed()
    logits = torch.cosine_similarity(model.user_factors[users, None], model.item_factors, dim=2) / 0.2
    others = torch.from_numpy(plays().toarray() == 0)[users]
    expected = (1.3 * (logits.exp() * others).sum(1).log() - logits[range(len(items)), items]).sum()
    tables = [model.user_factors, model.item_factors]
    ours, theirs = ([loss, *torch.autograd.grad(loss, tables)] for loss in (model.loss(batch), expected))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)


def test_beats_popular(listens):
    assert penchant.fit("softmax", listens, factors=16, refit=False).metrics["gain"]["ndcg@10_low"] > 0
