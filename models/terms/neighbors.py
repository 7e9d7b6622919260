"""Learnt item-item weights (Koren 2008)."""

from collections.abc import Iterator

import torch
from torch import Tensor

from penchant import kernels
from penchant.datamodules.data.durations import DAY
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.models.terms.base import Feature, Query, RatingTerm, Reach, item_key
from penchant.models.terms.settings import TermSettings


class Neighbors(RatingTerm, name="neighbors"):
    """z += |N|^-½ Σ_{j∈N} w_ij (r_uj − r̄_u), where N is those of i's k most similar items that u rated.

    With `neighbor_half_life`, a rating counts half for each that many days between it and this one.
    """

    has_pair_features = True
    neighbors: Tensor  # (items, k), padded with −1

    def __init__(self, data: Interactions, settings: TermSettings) -> None:
        super().__init__(data, settings)
        self.register_buffer("neighbors", torch.empty(0, dtype=torch.int32))
        if settings.neighbor_half_life is not None and data.times is None:
            raise InputError("model.neighbor_half_life needs a time column (data.columns.time).")

    def initialize(self) -> None:
        super().initialize()
        data, settings = self.data, self.settings
        matrices = data.seen, self.deviations, *data.by_item(self.deviations)
        self.neighbors, _ = kernels.item_neighbors(
            *matrices, settings.neighbors, settings.shrinkage, settings.similarity == "pearson"
        )

    def inherit(self, old: Neighbors) -> None:
        self.neighbors[: len(old.neighbors)] = old.neighbors

    def reach(self) -> Reach:
        filled = self.neighbors >= 0
        lists = Sparse.from_counts(filled.sum(1), self.neighbors[filled])
        return Reach(kernels.transposed(lists, self.data.item_count, lists.indices)[0])

    def features(self, query: Query) -> Iterator[Feature]:
        found = kernels.find(self.data.seen, query.users, self.neighbors.index_select(0, query.items))
        examples, slots = (found >= 0).nonzero().unbind(1)
        entries = found[examples, slots]
        shares = torch.bincount(examples, minlength=1)[examples].rsqrt()
        values = self.settings.damping.neighbors * self.deviations[entries] * shares
        if self.settings.neighbor_half_life is not None:
            days_apart = (self.times[entries] - query.times[examples].nan_to_num(float(self.times.max()))).abs() / DAY
            values = values * 0.5 ** (days_apart / self.settings.neighbor_half_life).float()
        yield Feature("w", "weight", "pair", examples.int(), item_key(query.items[examples], slots), values)
