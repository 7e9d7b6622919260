"""Scoring while each rank holds only its own users."""

from collections.abc import Callable

import torch
from torch import Tensor

from penchant.kernels import Sparse, moved, ranks
from penchant.models.base.ranker import Ranker


class ShardedScorer:
    """In a distributed fit each rank scores its own users, so none is scored twice, and all get every answer."""

    def __init__(self, ranker: Ranker) -> None:
        assert ranker.model.data.shard is not None
        self.ranker, self.bounds = ranker, ranker.model.data.shard.users

    def _gathered(self, users: Tensor, work: Callable[[Tensor], tuple[Tensor, ...]]) -> list[Tensor]:
        owners = torch.bucketize(users.long(), users.new_tensor(self.bounds[1:-1]).long(), right=True)
        ours = (owners == ranks.rank()).nonzero().squeeze(1)
        parts = ranks.pooled(moved(work(ours), "cpu") if len(ours) else None)
        back = owners.argsort(stable=True).argsort()
        return [torch.cat(column).to(users.device)[back] for column in zip(*filter(None, parts), strict=True)]

    def predict(
        self, users: Tensor, items: Tensor, times: Tensor | None = None, contexts: Tensor | None = None
    ) -> Tensor:
        def ours(n: Tensor) -> tuple[Tensor]:
            extras = (None if each is None else each[n] for each in (times, contexts))
            return (self.ranker.predict(users[n], items[n], *extras),)

        return self._gathered(users, ours)[0]

    def score_all(self, users: Tensor) -> Tensor:
        return self._gathered(users, lambda n: (self.ranker.score_all(users[n]),))[0]

    def top_k(self, users: Tensor, k: int, seen: Sparse, allowed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        items, scores = self._gathered(users, lambda n: self.ranker.top_k(users[n], k, seen, allowed))
        return items, scores
