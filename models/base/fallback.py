"""What is served for a user or an item that a model does not know. It is never personal."""

import torch
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions

PRIOR_RATINGS = 5  # a mean starts from this many ratings at the overall mean


class Fallback:
    """For ratings and labels, the mean of whichever side is known. For rankings, the item's count of likes."""

    def __init__(self, data: Interactions, ranking: bool) -> None:
        self.source = "popular" if ranking else "item mean"  # what results call `item_scores`
        if ranking:
            self.item_scores, self.user_scores = data.popularity, data.values.new_full((data.user_count,), torch.nan)
            self.default = torch.nan
            return
        self.default = float(data.values.mean())
        items, prior = data.seen.indices, PRIOR_RATINGS * self.default
        item_sums = torch.zeros(data.item_count, dtype=torch.float64, device=items.device).index_add_(
            0, items, data.values.double()
        )
        self.item_scores = ((prior + item_sums) / (PRIOR_RATINGS + data.item_counts)).float()
        self.user_scores = (prior + data.seen.sum_rows(data.values)) / (PRIOR_RATINGS + data.seen.counts)

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        """An unknown id is −1."""
        return torch.where(
            items >= 0, self.item_scores[items], torch.where(users >= 0, self.user_scores[users], self.default)
        )
