"""What a user chose to rate, whatever the rating was."""

from functools import cached_property

import torch
from torch import Tensor

from penchant import kernels
from penchant.kernels import Sparse
from penchant.models.terms.base import Query, SetTerm


class Implicit(SetTerm, name="implicit"):
    """SVD++ (Koren 2008): the set is every item that the user rated, and theirs in `data.unlabeled`."""

    @cached_property
    def sets(self) -> Sparse:
        seen, more = self.data.seen, self.data.unlabeled
        if more is None:
            return seen
        return Sparse.from_pairs(
            torch.cat([seen.rows, more.rows]), torch.cat([seen.indices, more.indices]), len(seen.counts)
        )

    def choose(self, query: Query) -> tuple[Tensor, Tensor]:
        return query.users, torch.full_like(query.users, -1)


class LocalImplicit(SetTerm, name="local_implicit"):
    """The set is the other items that the user rated in the same window of `local_window` seconds."""

    needs_times = splits_users = True

    @property
    def strength(self) -> float:
        return self.settings.damping.local_implicit

    def _windows(self, users: Tensor, times: Tensor) -> Tensor:
        return users.long() << 32 | ((times / self.settings.local_window).floor().nan_to_num().long() & 0xFFFFFFFF)

    @cached_property
    def _grouped(self) -> tuple[Tensor, Sparse]:
        windows, numbers = self._windows(self.data.seen.rows, self.times).unique(return_inverse=True)
        indptr, [items] = kernels.group_by(numbers.int(), len(windows), self.data.seen.indices)
        return windows, Sparse(indptr, items)

    @property
    def sets(self) -> Sparse:
        return self._grouped[1]

    def choose(self, query: Query) -> tuple[Tensor, Tensor]:
        windows, wanted = self._grouped[0], self._windows(query.users, query.times)
        sets = torch.searchsorted(windows, wanted).clamp_(max=len(windows) - 1)
        known = (windows[sets] == wanted) & ~query.times.isnan()
        is_member = known & (kernels.find(self.sets, sets, query.items) >= 0)
        return sets.where(known, -1), query.items.where(is_member, -1)
