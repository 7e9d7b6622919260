"""Each user's rows in order of time."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from penchant.datamodules.data.interactions import Interactions


class Timeline(NamedTuple):
    moments: Tensor  # every distinct time
    keys: Tensor  # the user, then the time's place among `moments`
    times: Tensor
    sums: Tensor  # of the values before each place

    @classmethod
    def of(cls, data: Interactions, values: Tensor) -> Timeline:
        assert data.times is not None
        moments, places = data.times.unique(return_inverse=True)
        keys, order = (data.seen.rows.long() << 32 | places).sort(stable=True)
        return cls(moments, keys, data.times[order], pad(values[order].double().cumsum(0), (1, 0)))

    def place(self, users: Tensor, times: Tensor) -> Tensor:
        """The index on the timeline of each user's first row at or after the time."""
        return torch.searchsorted(self.keys, users.long() << 32 | torch.searchsorted(self.moments, times))
