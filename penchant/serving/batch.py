"""Every user's list, made by all ranks in turn and handed to the first in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from penchant.kernels import ranks
from penchant.serving.recommender import Recommender
from penchant.storage.stored import Stored
from penchant.training import launcher
from penchant.training.devices import choose_device


def _rounds(recommender: Recommender, request: dict[str, Any]) -> Iterator[pd.DataFrame]:
    """In each round the ranks take neighbouring runs of users."""
    users, count = len(recommender.users), ranks.count()
    each = max(min(request["rows_at_once"] // min(request["k"], len(recommender.items)), users) // count, 1)
    for start in range(ranks.rank() * each, users + ranks.rank() * each, count * each):
        ids = recommender.users.values[start : start + each].to_pylist()
        parts = list(recommender.recommend_in_batches(ids, **request)) if ids else []
        yield from (part for theirs in ranks.gathered(parts) for part in theirs)


def _help(job: tuple[Path, str, dict[str, Any]]) -> None:
    path, device, request = job
    for _ in _rounds(Recommender(Stored.read(path), device=device), request):
        pass


@contextmanager
def lists_for_everyone(
    recommender: Recommender, path: Path, devices: int, request: dict[str, Any]
) -> Iterator[Iterator[pd.DataFrame]]:
    """Each rank opens the model file for itself."""
    device = choose_device(recommender.device)
    with launcher.start_ranks(devices, 1, device):
        if ranks.count() == 1:
            yield recommender.recommend_in_batches(**request)
            return
        list(recommender.recommend_in_batches([], **request))  # a bad argument fails here, and not on every rank
        with launcher.dispatch(_help, [(path.absolute(), device.type, request)] * ranks.count()):
            yield _rounds(recommender, request)
