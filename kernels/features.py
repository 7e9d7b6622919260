"""The feature model that `feature_sgd` trains. For an example of user u and item i:

    z = offset + a_u + b_i + Σ value·weight + Σ over products (A, B) of vector_A · vector_B

A group's vector is Σ value·factor over its latent features. Group 0, the user side, also holds p_u and the
item sets; group 1, the item side, holds q_i. They are always multiplied.
"""

from enum import IntEnum
from typing import NamedTuple

from torch import Tensor

from penchant.kernels.sparse import Sparse

USER_SIDE, ITEM_SIDE = 0, 1
BIAS, WEIGHT = 0, 1


class Loss(IntEnum):
    SQUARED = 0  # ½ (target − z)²
    SQUARED_SIGMOID = 1  # ½ (target − σ(z))²
    LOG = 2  # the cross-entropy of σ(z)


class Weights(NamedTuple):
    user_factors: Tensor
    item_factors: Tensor
    user_biases: Tensor
    item_biases: Tensor
    scalars: Tensor  # (rows,), for scalar features
    factors: Tensor  # (rows, factors), for latent features
    set_factors: Tensor  # (rows, factors), for the members of sets


class Entries(NamedTuple):
    """Each example's features: rows of a table in `Weights`, none of them twice."""

    rows: Sparse
    values: Tensor
    kinds: Tensor  # uint8: BIAS or WEIGHT for a scalar feature, the group for a latent one


class Sets(NamedTuple):
    """Each example adds strength·|S|^-½ Σ_{j∈S} y_j to the user side, for one set S of each family.

    Families share no row of `set_factors`. A run of examples with the same set costs O(factors) each.
    """

    members: Sparse  # set → rows of `set_factors`
    strengths: Tensor  # (families,)
    chosen: Tensor  # (examples, families) int32: the set, or −1
    skipped: Tensor  # (examples, families) int32: a member that this example leaves out, or −1


class Features(NamedTuple):
    scalar: Entries | None = None
    latent: Entries | None = None
    products: tuple[tuple[int, int], ...] = ()  # besides user side · item side
    sets: Sets | None = None

    @property
    def groups(self) -> int:
        return 1 + max(group for pair in ((USER_SIDE, ITEM_SIDE), *self.products) for group in pair)


class Descent(NamedTuple):
    """The settings of SGD. Each step also descends λ/2 ‖row‖² for every learnt row that the example touches."""

    loss: Loss
    offset: float
    learning_rate: float
    factor_regularization: float
    bias_regularization: float
    feature_regularization: float  # for WEIGHT features and set factors
    learns_item_factors: bool = True
    learns_item_biases: bool = True
    repeatable: bool = False  # use one thread if there are features, since threads would race on their rows


class Design(NamedTuple):
    """Features for `gibbs_sweep`. Examples that have the same ones, such as a user's, share a row."""

    rows: Tensor  # example → its row
    row_count: int
    columns: Sparse  # feature → the rows that have it
    values: Tensor
