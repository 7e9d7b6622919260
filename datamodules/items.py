"""What is known about items, by dense id."""

from dataclasses import dataclass

import pyarrow as pa
from torch import Tensor

from penchant.kernels import Sparse


@dataclass(frozen=True)
class Taxonomy:
    """A node is anything with children: an album, an artist, a genre. It may be an item too."""

    nodes: Sparse  # item → its ancestors, and itself if it is a node
    node_items: Tensor  # node → the item that it is, or −1
    levels: Tensor  # item → the longest way down to it from a root


@dataclass(frozen=True)
class ItemFacts:
    titles: pa.Array | None = None
    features: Tensor | None = None  # (items, features)
    feature_names: tuple[str, ...] = ()
    taxonomy: Taxonomy | None = None
