"""The SVDFeature family as a ranking model: its z, with any terms, under a pairwise or a softmax loss."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from penchant import kernels
from penchant.datamodules.triples import Triples
from penchant.models.base.newton import newton_rows
from penchant.models.terms import Implicit, Query

if TYPE_CHECKING:
    from penchant.models.svdfeature import SVDFeature

AUTOMATIC = {
    "bpr": {"negatives": 1, "learning_rate": 0.01, "regularization": 0.01, "bias_regularization": 0.01},
    "softmax": {"negatives": 16, "learning_rate": 0.01, "regularization": 0.03, "bias_regularization": 0.01},
}
FOLD_IN_NEGATIVES = 4
# These terms are the same for all of a user's items, or are unknown when a list is made.
NO_USE = "session", "time_factors", "local_implicit"


def bpr(scores: Tensor) -> Tensor:
    """Column 0 is the positive's score, and the others are the negatives'."""
    return -logsigmoid(scores[:, :1] - scores[:, 1:]).mean(1).sum()


def softmax(scores: Tensor) -> Tensor:
    return (scores.logsumexp(1) - scores[:, 0]).sum()


LOSSES = {"bpr": bpr, "softmax": softmax}


def sides(model: SVDFeature, batch: Triples) -> tuple[Tensor, Tensor, Tensor]:
    """(rest, p, q) for each triple's positive and negatives, at its time and in its context, with z = rest + p·q.

    What z has of the user alone is left out, since it changes no ranking. The shapes are (n, 1 + negatives),
    (n, 1, factors) and (n, 1 + negatives, factors).
    """
    data, space, items = model.data, model.space, torch.column_stack([batch.positives, batch.negatives])
    p, q = model.user_factors.index_select(0, batch.users), model.item_factors.index_select(0, items.flatten())
    rest = model.item_biases.index_select(0, items.flatten())
    if space.listed:
        entries = kernels.find(data.seen, batch.users, batch.positives)
        times, contexts = (None if each is None else each[entries] for each in (data.times, data.contexts))
        of_positives = Query.at(batch.users, batch.positives, times, contexts)
        of_all = of_positives.repeated(items.shape[1])._replace(items=items.flatten())
        of_users = space.encode(of_positives, "user")
        for family, term in enumerate(space.set_terms):
            if of_users.sets and isinstance(term, Implicit):  # or the user's side would give the positive away
                of_users.sets.skipped[:, family] = batch.positives + family * data.item_count
        p = space.evaluate(of_users, p, p)[1]
        scalars, _, q = space.evaluate(space.encode(of_all, "item"), q, q)
        rest = (
            rest
            + scalars
            + (space.pair_terms(of_all.users, of_all.items, of_all.times) if space.has_pair_features else 0)
        )
    return rest.view_as(items), p[:, None], q.view(*items.shape, -1)


def loss(model: SVDFeature, batch: Triples) -> Tensor:
    """Each triple also costs λ/2 ‖·‖² on both sides of the product, with the negatives counting as one."""
    settings, (rest, p, q) = model.settings, sides(model, batch)
    factors = p.square().sum() + q[:, 0].square().sum() + q[:, 1:].square().sum() / batch.negatives.shape[1]
    penalty = settings.regularization * factors + settings.bias_regularization * rest.square().mean(1).sum()
    return LOSSES[settings.loss](rest + (p * q).sum(2)) + penalty / 2


def fold_in(new_users: SVDFeature) -> None:
    """Newton's method on the pairwise loss, for the users' own factors."""
    data = new_users.data
    users = (data.seen.counts < data.item_count).nonzero().squeeze(1).int()
    drawn = kernels.sample_triples(data.positives, data.seen, users, None, data.item_count, FOLD_IN_NEGATIVES, 0)
    rest, p, q = sides(new_users, Triples(*drawn))
    scores, gaps = rest + (p * q).sum(2), (q[:, :1] - q[:, 1:]).flatten(0, 1)
    start, indptr = (scores[:, :1] - scores[:, 1:]).flatten(), data.positives.offsets(users) * FOLD_IN_NEGATIVES
    ridge = (indptr.diff() + FOLD_IN_NEGATIVES) * max(new_users.settings.regularization, 1e-3)

    def derivatives(products: Tensor) -> tuple[Tensor, Tensor]:
        wrong = (-start - products).sigmoid()
        return wrong, wrong * (1 - wrong)

    new_users.user_factors[users] = newton_rows(indptr, gaps, derivatives, gaps.new_zeros(gaps.shape[1]), ridge)
