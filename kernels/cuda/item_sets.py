"""SGD on a sum over a set of rows, in O(factors) for each example.

A run of examples with the same set sums its rows once. Its waves then step one `drift` that all members
share, and closing the run hands that to each of them.
"""

import torch
from torch import Tensor

from penchant.kernels import Sparse
from penchant.kernels.cuda.waves import Pending
from penchant.kernels.features import Sets


class Runs:
    """The runs of a batch, numbered round by round. A run has one family, and never outlasts its round."""

    def __init__(self, sets: Sets, examples: Tensor, round_size: int) -> None:
        chosen, self.skipped = sets.chosen[examples], sets.skipped[examples]
        positions = torch.arange(len(examples), device=examples.device)
        opens = (chosen != chosen.roll(1, 0)) | (positions % round_size == 0)[:, None]
        numbers = opens.view(-1).cumsum(0).view_as(opens) - 1
        self.run_of = (numbers * opens).T.cummax(1).values.T.contiguous()
        self.members, _ = sets.members.take(chosen[opens].clamp(min=0))
        self.owners = self.members.rows.long()
        self.sizes = ((self.members.counts[self.run_of] - (self.skipped >= 0).long()) * (chosen >= 0)).float()
        self.strengths = sets.strengths
        self.uses = torch.bincount(self.run_of[self.sizes > 0], minlength=len(self.members.indptr) - 1).float()
        first_runs = torch.cat([self.run_of[::round_size, 0], self.run_of.new_tensor([len(self.uses)])])
        self.first_runs, self.first_members = first_runs.tolist(), self.members.indptr[first_runs].tolist()

    def open(self, number: int, rows: Pending) -> tuple[Tensor, Pending]:
        """The sum of each run's rows, and their drift."""
        runs, entries = self._spans(number)
        members = Sparse(self.members.indptr[runs.start : runs.stop + 1] - entries.start, self.members.indices[entries])
        totals = members.times(rows.table)
        return totals, Pending.on(torch.zeros_like(totals), not rows.steps.is_floating_point())

    def close(self, number: int, rows: Pending, drift: Tensor, stiffness: Tensor, decay: float) -> None:
        """`stiffness` is each run's over all its waves. A run corrects its own error once at most."""
        runs, entries = self._spans(number)
        members, owners = self.members.indices[entries], self.owners[entries] - runs.start
        shrinkage = (1 - (1 - decay) ** self.uses[runs])[owners]
        steps = drift[owners] - shrinkage[:, None] * rows.table[members]
        rows.add(members, steps, stiffness.clamp(max=1)[owners] + shrinkage)
        rows.apply()

    def _spans(self, number: int) -> tuple[slice, slice]:
        return slice(*self.first_runs[number : number + 2]), slice(*self.first_members[number : number + 2])
