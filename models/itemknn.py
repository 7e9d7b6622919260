"""Item-based nearest neighbours (Deshpande and Karypis 2004)."""

from pydantic import NonNegativeFloat

from penchant import kernels
from penchant.models.base.item_item import ItemItemModel


class ItemKNN(ItemItemModel, name="itemknn"):
    """score(u, i) = Σ s_ij over those of i's k most similar items j that are among u's positives.

    s_ij is the cosine of two items' columns, in which a user with n positives weighs n^−`user_damping`. It is shrunk
    for few shared users, and multiplied by (i's count / j's count)^`popularity`.
    """

    class Settings(ItemItemModel.Settings):
        shrinkage: NonNegativeFloat

    settings: Settings

    def initialize(self) -> None:
        positives, weights = self.data.positives, self.damped_positives()
        by_item = kernels.transposed(positives, self.data.item_count, weights)
        self.neighbors, cosines = kernels.item_neighbors(
            positives, weights, *by_item, self.neighbor_count, self.settings.shrinkage, False
        )
        self.similarities = cosines * self.popularity_ratios()
