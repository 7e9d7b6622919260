"""What is served for a user or an item that a model does not know. It is never personal."""

import torch
from torch import Tensor

from penchant.datamodules.data.interactions import Interactions
from penchant.models.base.fading import recent_popularity
from penchant.models.base.time_settings import TimeSettings

PRIOR_RATINGS = 5  # a mean starts from this many ratings at the overall mean
AT_ONCE = 2**22


def trending_or_popular(data: Interactions, settings: TimeSettings, time: float | None = None) -> tuple[str, Tensor]:
    """The name of the list for unknown users, "trending" or "popular", and each item's score in it."""
    if data.times is None or not data.calendar or settings.trend is False:
        return "popular", data.popularity
    return "trending", recent_popularity(data, settings.recent_half_life(data), time)


class Fallback:
    """For ratings and labels, the mean of whichever side is known. For rankings, what is trending or popular."""

    def __init__(self, data: Interactions, ranking: bool, settings: TimeSettings, time: float | None = None) -> None:
        if ranking:
            self.source, self.item_scores = trending_or_popular(data, settings, time)
            self.user_scores, self.default = data.values.new_full((data.user_count,), torch.nan), torch.nan
            return
        self.source = "item mean"
        item_sums, user_sums = data.values.new_zeros(data.item_count, dtype=torch.float64), []
        for block in data.in_blocks():
            user_sums.append(block.seen.sum_rows(block.values))
            for items, values in zip(
                *(each.split(AT_ONCE) for each in (block.seen.indices, block.values)), strict=True
            ):
                item_sums.index_add_(0, items, values.double())
        self.default = float((item_sums.sum() / len(data)).float())
        prior = PRIOR_RATINGS * self.default
        self.item_scores = ((prior + item_sums) / (PRIOR_RATINGS + data.item_counts)).float()
        self.user_scores = (prior + torch.cat(user_sums)) / (PRIOR_RATINGS + data.seen.counts)

    def predict(self, users: Tensor, items: Tensor) -> Tensor:
        """The fallback score of each pair. An unknown user or item is given as −1."""
        return torch.where(
            items >= 0, self.item_scores[items], torch.where(users >= 0, self.user_scores[users], self.default)
        )
