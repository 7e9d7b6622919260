"""Sharing along a taxonomy such as track, album, artist and genre."""

from collections.abc import Iterator

import torch

from penchant import kernels
from penchant.datamodules.data.interactions import Interactions
from penchant.kernels import Sparse
from penchant.models.terms.base import Feature, Query, RatingTerm, Reach, user_key


class Taxonomy(RatingTerm, name="taxonomy"):
    """An item's bias and factor include its ancestors', and never its children's. A user has a bias for each level.

    The user's own rating of an ancestor, such as the artist, adds w·(r − r̄_u), with a w for each pair of levels.
    """

    has_pair_features = True

    @classmethod
    def missing(cls, data: Interactions) -> str | None:
        return (
            "each item's parents (data.items and data.item_columns.parents)" if data.metadata.taxonomy is None else None
        )

    def reach(self) -> Reach:
        """A rating reaches the item's descendants, and each level has its own bias."""
        taxonomy = self.data.metadata.taxonomy
        assert taxonomy is not None
        ancestors = taxonomy.node_items[taxonomy.nodes.indices]
        descendants = Sparse.from_pairs(
            ancestors[ancestors >= 0], taxonomy.nodes.rows[ancestors >= 0], self.data.item_count
        )
        return Reach(descendants, tuple(taxonomy.levels == level for level in taxonomy.levels.unique()))

    def features(self, query: Query) -> Iterator[Feature]:
        taxonomy, damping = self.data.metadata.taxonomy, self.settings.damping
        assert taxonomy is not None
        lineages, _ = taxonomy.nodes.take(query.items)
        examples, nodes = lineages.rows, lineages.indices.long()
        # With normalisation, five genres move the score no more than one genre does.
        share = lineages.counts[examples].float() ** (-0.5 * self.settings.normalize_ancestors)
        yield Feature("bias", "bias", "item", examples, nodes, damping.ancestor_bias * share)
        yield Feature("factor", "item", "item", examples, nodes, share)

        levels = taxonomy.levels[query.items].long()
        yield Feature.each("level", "bias", "pair", user_key(query.users, levels), damping.level_bias)

        ancestors = taxonomy.node_items[nodes]
        entries = kernels.find(self.data.seen, query.users[examples], ancestors)
        rated = (entries >= 0) & (ancestors != query.items[examples])
        examples, ancestors = examples[rated].long(), ancestors[rated]
        deviations = self.deviations_of(query.users[examples], self.data.values[entries[rated]])
        # Ancestors on one level share a weight, so their ratings are averaged.
        slots, which, counts = (examples << 32 | levels[examples] << 16 | taxonomy.levels[ancestors]).unique(
            return_inverse=True, return_counts=True
        )
        means = torch.zeros_like(counts, dtype=deviations.dtype).index_add_(0, which, deviations) / counts
        yield Feature(
            "rated", "weight", "pair", (slots >> 32).int(), slots & 0xFFFFFFFF, damping.ancestor_rating * means
        )
