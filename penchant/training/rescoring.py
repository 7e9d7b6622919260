"""After training on a GPU, checks that the CPU gets the same scores from the same weights."""

import torch
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.errors import GPUFault
from penchant.evaluation.evaluator import sample
from penchant.models import Model
from penchant.models.base.ranker import Ranker

USERS, PAIRS, LIST_LENGTH = 200, 10_000, 10
TOLERANCE = 0.01  # of the largest score: wide enough for TF32 products, if the program has turned them on


def rescore_on_cpu(model: Model, rows: Interactions) -> None:
    """Raise `GPUFault` unless both devices agree on the pairs and best items of a sample of the users in `rows`."""
    device, data = model.device, model.data
    if device.type == "cpu":
        return
    users = sample((rows.seen.counts[: data.user_count] > 0).nonzero().squeeze(1), USERS)
    pairs, _ = rows.seen.take(users)
    known = sample((pairs.indices < data.item_count).nonzero().squeeze(1), PAIRS)
    queries = users, users[pairs.rows[known]], pairs.indices[known]
    on_gpu = _scores(model, *queries)
    on_cpu = _scores(model.place(torch.device("cpu")), *queries)
    model.place(device, data)
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        scale = max(expected[expected.isfinite()].abs().tolist(), default=0)
        if not torch.allclose(found, expected, rtol=0, atol=TOLERANCE * scale + 1e-6):
            raise GPUFault(f"its scores for the trained {model.name} differ from the CPU's")


@torch.no_grad()
def _scores(model: Model, listed: Tensor, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
    """The scores of the pairs, and those of each listed user's best items, which ties leave unchanged."""
    ranker, device = Ranker(model), model.device
    best = ranker.top_k(listed.to(device), min(LIST_LENGTH, model.data.item_count), model.data.seen)[1]
    return ranker.predict(users.to(device), items.to(device)).cpu(), best.cpu()
