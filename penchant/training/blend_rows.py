"""The rows that an ensemble's blender learns from: the members' scores of held-out pairs, with the outcomes."""

from collections.abc import Iterator

import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.evaluation.evaluator import sample
from penchant.models import Ensemble
from penchant.models.base.lifecycle import folded_in
from penchant.models.ensemble.blender import BlendRows
from penchant.models.ensemble.model import USERS_AT_ONCE

MAX_USERS, MAX_RATINGS = 30_000, 2_000_000  # the most that a blender learns from
NEGATIVES_KEPT = 0.3  # with time features, only this share of the negatives is used, so that a run stays short


def joined(parts: list[BlendRows]) -> BlendRows:
    return BlendRows(*map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def blend_rows_of(ensemble: Ensemble, held_out: HeldOut, seed: int) -> list[BlendRows]:
    """Score held-out pairs with an ensemble's members.

    Args:
        ensemble: An ensemble whose members were not trained on `held_out`.
        held_out: The rows that give the targets.
        seed: For sampling negatives.

    Returns:
        The blender's training rows, in parts, on the CPU.
    """
    ensemble = folded_in(ensemble, held_out.known) if held_out.by_fold_in else ensemble
    rows, warm = kernels.moved(held_out.rows, ensemble.device), ensemble.data.seen.counts > 0
    if ensemble.feedback == "implicit":
        return [kernels.moved(part, "cpu") for part in _candidate_rows(ensemble, rows, warm, seed)]
    return [kernels.moved(_rating_rows(ensemble, rows, warm), "cpu")]


def _rating_rows(ensemble: Ensemble, rows: Interactions, warm: Tensor) -> BlendRows:
    kept = sample(warm[rows.seen.rows].nonzero().squeeze(1), MAX_RATINGS)
    users, times = rows.seen.rows[kept], None if rows.times is None else rows.times[kept]
    return BlendRows(ensemble.inputs(users, rows.seen.indices[kept], times), rows.values[kept], users)


def _candidate_rows(ensemble: Ensemble, rows: Interactions, warm: Tensor, seed: int) -> Iterator[BlendRows]:
    """Each user's candidate items, labelled 1 if held out. A user with no positive among them is skipped."""
    generator = torch.Generator().manual_seed(seed)
    for users in sample((warm & (rows.positives.counts > 0)).nonzero().squeeze(1), MAX_USERS).split(USERS_AT_ONCE):
        pool = ensemble.pool(users)
        places, items = pool.items.rows, pool.items.indices
        eligible = (kernels.find(ensemble.data.seen, users[places], items) < 0) | ensemble.data.repeats
        positive = kernels.find(rows.positives, users[places], items) >= 0
        if ensemble.has_time_features:
            eligible &= positive | (torch.rand(len(items), generator=generator).to(items.device) < NEGATIVES_KEPT)
        has_a_positive = pool.items.sum_rows(positive.float()) > 0
        kept = eligible & has_a_positive[places]
        inputs = ensemble.pool_inputs(pool, places[kept], items[kept])
        yield BlendRows(inputs, positive[kept].float(), users[places[kept]])
