"""What is known about items, by dense id."""

from dataclasses import dataclass

import pyarrow as pa
from torch import Tensor
from torch.nn.functional import pad

from penchant.kernels import Sparse


@dataclass(frozen=True)
class Taxonomy:
    """A node is anything with children: an album, an artist, a genre. It may be an item too."""

    nodes: Sparse  # item → its ancestors, and itself if it is a node
    node_items: Tensor  # node → the item that it is, or −1
    levels: Tensor  # item → the longest way down to it from a root


@dataclass(frozen=True)
class ItemMetadata:
    titles: pa.Array | None = None
    features: Tensor | None = None  # (items, features)
    feature_names: tuple[str, ...] = ()
    taxonomy: Taxonomy | None = None

    def padded(self, items: int) -> ItemMetadata:
        """For a larger catalogue, of whose new items nothing is known."""
        titles, features, taxonomy = self.titles, self.features, self.taxonomy
        if titles is not None:
            titles = pa.concat_arrays([titles, pa.nulls(items - len(titles), titles.type)])
        if features is not None:
            features = pad(features, (0, 0, 0, items - len(features)))
        if taxonomy is not None:
            taxonomy = Taxonomy(
                taxonomy.nodes.padded(items),
                taxonomy.node_items,
                pad(taxonomy.levels, (0, items - len(taxonomy.levels))),
            )
        return ItemMetadata(titles, features, self.feature_names, taxonomy)
