"""The Markov chain behind `bayes`: a Gibbs sampler for the feature model, with learnt priors."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import Gamma

from penchant import kernels
from penchant.kernels import Sparse
from penchant.kernels.features import Design

PRIOR_COUNT, PRIOR_SQUARES = 1.0, 0.25  # a precision's prior is as if this many weights had this sum of squares


class Family(NamedTuple):
    """Features whose weights share a prior."""

    columns: Sparse  # feature → rows
    values: Tensor

    @classmethod
    def own(cls, count: int, device: torch.device) -> Family:
        """A feature for each row."""
        numbers = torch.arange(count + 1, device=device)
        return cls(Sparse(numbers, numbers[:-1].int()), torch.ones(count, device=device))


@dataclass
class Block:
    """Families over the same rows. Coordinate 0 of a weight is a bias, and the others are its factors.

    The factors add to the vector of `group`. With no group there are only biases, and with no `has_own` only factors.
    """

    rows: Tensor
    row_count: int
    families: list[Family]
    group: int | None
    factors: int
    has_own: bool = False  # whether the first family is `Family.own`
    weights: Tensor = field(init=False)  # (coordinates, features)

    def __post_init__(self) -> None:
        columns = Sparse.stack([family.columns for family in self.families])
        values = torch.cat([family.values for family in self.families])
        self.design = Design(self.rows, self.row_count, columns, values)
        self.by_row = kernels.transposed(columns, self.row_count, values)
        self.sizes = [len(family.columns.counts) for family in self.families]
        self.weights = values.new_zeros(1 + self.factors * (self.group is not None), sum(self.sizes))
        self.coordinates = range(self.group is not None and not self.has_own, len(self.weights))
        self.means = values.new_zeros(len(self.weights), len(self.sizes))

    def sums(self, coordinates: slice = slice(None)) -> Tensor:
        """Σ value·weight: (coordinates, rows)."""
        matrix, values = self.by_row
        return matrix.times(self.weights[coordinates].T.contiguous(), values).T.contiguous()

    def draw_priors(self) -> tuple[Tensor, Tensor]:
        """A mean and a precision for each family and coordinate, under a normal-gamma hyperprior, by feature."""
        means, precisions = [], []
        for weights, mean in zip(self.weights.split(self.sizes, 1), self.means.T, strict=True):
            count = weights.shape[1] + 1
            squares = (weights - mean[:, None]).square().sum(1) + mean.square()
            precision = precision_given(squares + PRIOR_SQUARES, count + PRIOR_COUNT)
            mean.copy_(weights.sum(1) / count + torch.randn_like(mean) * (count * precision).rsqrt())
            means.append(mean[:, None].expand_as(weights))
            precisions.append(precision[:, None].expand_as(weights))
        return torch.cat(means, 1), torch.cat(precisions, 1)


def precision_given(squares: Tensor, count: Tensor | float) -> Tensor:
    return Gamma(torch.zeros_like(squares) + count / 2, squares / 2, validate_args=False).sample()


class Chain:
    """z = Σ biases + Σ over products (A, B) of vector_A · vector_B, and a target is z plus normal noise.

    Each user has their own noise level, with a prior worth `noise_prior` ratings at the common level.
    """

    def __init__(
        self,
        blocks: list[Block],
        products: list[tuple[int, int]],
        targets: Tensor,
        users: Sparse,
        noise_prior: float | None,
    ) -> None:
        self.blocks, self.products, self.targets, self.users = blocks, products, targets, users
        self.noise_prior, self.factors = noise_prior, blocks[0].factors
        self.user_precision = targets.new_ones(len(users.counts))  # relative to the common level

    def vectors(self, sums: list[Tensor], coordinate: int) -> dict[int | None, Tensor]:
        """One coordinate of each group's vector, for each example. All the biases are one group."""
        vectors: dict[int | None, Tensor] = {}
        for block, table in zip(self.blocks, sums, strict=True):
            if coordinate in block.coordinates:
                group, part = block.group if coordinate else None, table[coordinate].index_select(0, block.rows)
                vectors[group] = vectors[group].add_(part) if group in vectors else part
        return vectors

    def errors(self, sums: list[Tensor]) -> Tensor:
        errors = self.targets - self.vectors(sums, 0)[None]
        for coordinate in range(1, 1 + self.factors):
            vectors = self.vectors(sums, coordinate)
            for left, right in self.products:
                errors.addcmul_(vectors[left], vectors[right], value=-1)
        return errors

    def draw_noise_precision(self, errors: Tensor) -> Tensor:
        """Each example's precision."""
        squares = self.users.sum_rows(errors.square())
        common = precision_given(self.user_precision @ squares + 1, len(errors) + 1)
        if self.noise_prior is not None:
            self.user_precision = precision_given(
                common * squares + self.noise_prior, self.users.counts + self.noise_prior
            )
        return (common * self.user_precision).index_select(0, self.blocks[0].rows)

    def sweep(self) -> Tensor:
        """Draw every variable once. Returns the errors."""
        sums = [block.sums() for block in self.blocks]
        errors = self.errors(sums)  # afresh, so that rounding never builds up and a checkpoint needs only weights
        noise_precision, ones = self.draw_noise_precision(errors), torch.ones_like(errors)
        draws = [(*block.draw_priors(), torch.randn_like(block.weights)) for block in self.blocks]
        for k in range(1 + self.factors):
            vectors = self.vectors(sums, k)
            for block, (means, precisions, noise) in zip(self.blocks, draws, strict=True):
                if k in block.coordinates:
                    own = vectors[block.group if k else None]
                    partners = self.partners(vectors, block) if k else ones
                    prior = means[k], precisions[k]
                    weights = block.weights[k]
                    kernels.gibbs_sweep(block.design, weights, own, partners, noise_precision, errors, prior, noise[k])
        return errors

    def partners(self, vectors: dict[int | None, Tensor], block: Block) -> Tensor:
        first, *rest = (vectors[sum(pair) - block.group] for pair in self.products if block.group in pair)
        return sum(rest, first)

    def state(self) -> list[Tensor]:
        return [self.user_precision, *(tensor for block in self.blocks for tensor in (block.weights, block.means))]
