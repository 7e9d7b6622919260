"""SGD on a sum over a set of rows, in O(factors) for each example.

A run of examples with the same set sums its rows once. Its waves then step one `drift` that all members
share, and closing the run hands that to each of them.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from penchant.kernels import Sparse
from penchant.kernels.cuda.waves import Pending, apply_steps
from penchant.kernels.features import Sets


class OpenRuns(NamedTuple):
    """The runs of one round, as a kernel reads them."""

    rows: Pending  # of the sets' members
    totals: Tensor  # each run's sum of its members' rows
    drift: Pending
    stiffness: Tensor  # each run's, over all its waves
    run_of: Tensor  # (examples, families), counted from the start of the round
    skipped: Tensor  # (examples, families)
    sizes: Tensor  # (examples, families)
    strengths: Tensor  # (families,)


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
        self.run_of -= first_runs[positions // round_size, None]

    def open(self, number: int, rows: Pending) -> OpenRuns:
        runs, entries = self._spans(number)
        members = Sparse(self.members.indptr[runs.start : runs.stop + 1] - entries.start, self.members.indices[entries])
        totals = members.times(rows.table)
        drift = Pending.on(torch.zeros_like(totals), not rows.steps.is_floating_point())
        stiffness = torch.zeros_like(drift.stiffness)
        return OpenRuns(rows, totals, drift, stiffness, self.run_of, self.skipped, self.sizes, self.strengths)

    def close(self, number: int, opened: OpenRuns, decay: float) -> None:
        """Add each run's drift to its members. Its stiffness counts as 1 at most, since its waves were damped."""
        (runs, entries), rows = self._spans(number), opened.rows
        members, owners = self.members.indices[entries], self.owners[entries] - runs.start
        shrinkage = (1 - (1 - decay) ** self.uses[runs])[owners]
        steps = opened.drift.table[owners] - shrinkage[:, None] * rows.table[members]
        rows.add(members, steps, rows.as_float(opened.stiffness).clamp(max=1)[owners] + shrinkage)
        apply_steps([rows])

    def _spans(self, number: int) -> tuple[slice, slice]:
        return slice(*self.first_runs[number : number + 2]), slice(*self.first_members[number : number + 2])
