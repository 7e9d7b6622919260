"""Item metadata: titles, features, the taxonomy and other columns, by dense id."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

# Titles and columns are used while serving, which must not wait for torch.
lazy from torch.nn.functional import pad

if TYPE_CHECKING:  # a dataclass looks at its annotations, which would set off a lazy import
    from torch import Tensor

    from penchant.datamodules.features.matrix import FeatureMatrix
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
    # Every column of the item table, as float64, bool, string or list<string>: a row for each item, null if unknown.
    columns: pa.Table | None = None
    sparse_features: FeatureMatrix | None = None  # of every kind of column; `features` has numbers and categories

    def padded(self, items: int) -> ItemMetadata:
        """Extended to a catalogue of `items` items. The new ones have no title, features or parents."""
        titles, features, taxonomy, columns = self.titles, self.features, self.taxonomy, self.columns
        if titles is not None:
            titles = pa.concat_arrays([titles, pa.nulls(items - len(titles), titles.type)])
        if columns is not None:
            unknown = [pa.nulls(items - len(columns), kind) for kind in columns.schema.types]
            columns = pa.concat_tables([columns, pa.table(unknown, schema=columns.schema)]).combine_chunks()
        if features is not None:
            features = pad(features, (0, 0, 0, items - len(features)))
        if taxonomy is not None:
            taxonomy = Taxonomy(
                taxonomy.nodes.padded(items),
                taxonomy.node_items,
                pad(taxonomy.levels, (0, items - len(taxonomy.levels))),
            )
        sparse_features = self.sparse_features and self.sparse_features.padded(items)
        return ItemMetadata(titles, features, self.feature_names, taxonomy, columns, sparse_features)
