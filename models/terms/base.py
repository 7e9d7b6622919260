"""What a term is."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError, suggest
from penchant.kernels import Sparse
from penchant.models.terms.settings import TermSettings

About = Literal["user", "item", "pair"]  # what a feature depends on, besides the time

# A key is: whose parameter it is (2 bits), their id (31 bits), and a bin (22 bits).
BIN_BITS, OWNER_BITS, KEY_BITS = 22, 53, 55
OF_USER, OF_ITEM = 1, 2


def user_key(users: Tensor, bins: Tensor | int = 0) -> Tensor:
    """Names a parameter that belongs to a user, and so goes when the user is forgotten."""
    return OF_USER << OWNER_BITS | users.long() << BIN_BITS | bins


def item_key(items: Tensor, bins: Tensor | int = 0) -> Tensor:
    return OF_ITEM << OWNER_BITS | items.long() << BIN_BITS | bins


def user_of(keys: Tensor) -> Tensor:
    """Whose parameter each key names, or −1."""
    return (keys >> BIN_BITS & 2**31 - 1).where(keys >> OWNER_BITS & 3 == OF_USER, -1)


def with_users_renumbered(keys: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    """Which keys remain when user u becomes `numbers[u]`, or goes if that is −1, and what they become."""
    users = user_of(keys)
    return (users < 0) | (numbers[users] >= 0), keys + ((numbers[users] - users) * (users >= 0) << BIN_BITS)


class Query(NamedTuple):
    """Pairs to compute features for. No pair's features depend on another's."""

    users: Tensor
    items: Tensor
    times: Tensor  # float64 Unix seconds; NaN where there is none
    contexts: Tensor | None = None  # (pairs, columns); −1 where there is none

    @classmethod
    def at(cls, users: Tensor, items: Tensor, times: Tensor | None, contexts: Tensor | None = None) -> Query:
        times = torch.full_like(users, torch.nan, dtype=torch.float64) if times is None else times
        return cls(users, items, times, contexts)

    def split(self, size: int) -> Iterator[Query]:
        return map(Query, *(column.split(size) for column in self if column is not None), strict=True)

    def repeated(self, times: int) -> Query:
        return Query(*(column.repeat_interleave(times, 0) for column in self if column is not None))


class Feature(NamedTuple):
    """Example `examples[n]` has `values[n]` times the parameter named `keys[n]`, and no key twice.

    The role is "bias" or "weight" for a scalar; for a factor it is "user", "item", or a group in `products`.
    A value below 1 makes a parameter learn more slowly and shrink more. A pair feature must be a scalar.
    """

    name: str  # features of one name share their parameters
    role: str
    about: About
    examples: Tensor
    keys: Tensor
    values: Tensor

    @classmethod
    def each(
        cls, name: str, role: str, about: About, keys: Tensor, values: Tensor | float = 1, where: Tensor | None = None
    ) -> Feature:
        """One entry for each example, or for those that `where` marks."""
        examples = torch.arange(len(keys), dtype=torch.int32, device=keys.device)
        columns = examples, keys.long(), torch.as_tensor(values, device=keys.device).float().expand(len(keys))
        return cls(name, role, about, *(columns if where is None else (column[where] for column in columns)))


class Reach(NamedTuple):
    """A term's pair features are the same for all items of a group, except for those that a user's ratings reach."""

    items: Sparse  # for each item, the items that a rating of it reaches
    groups: tuple[Tensor, ...] = ()  # masks that share out the items; none is one group of all


class Term(nn.Module):
    """Subclass as `class Mine(Term, name="mine")` and write `features`. Buffers are saved with the model."""

    registry: ClassVar[dict[str, type[Term]]] = {}
    needs_times = False
    has_pair_features = False
    products: tuple[tuple[str, str], ...] = ()  # of its own groups of factors

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            Term.registry[name] = cls

    def __init__(self, data: Interactions, settings: TermSettings) -> None:
        super().__init__()
        self.data, self.settings = data, settings

    @classmethod
    def missing(cls, data: Interactions) -> str | None:
        """What the data lacks for this term, or None if the term can be used."""
        return "a time column (data.columns.time)" if cls.needs_times and data.times is None else None

    @property
    def cost(self) -> float:
        """About how many entries a rating gets, beside a term with one or two."""
        return 1

    def initialize(self) -> None:
        """Fill the buffers from the training data."""

    def inherit(self, old: Any) -> None:
        """After `initialize` in an update, keep whatever gives the old weights their meaning."""

    def features(self, query: Query) -> Iterator[Feature]:
        """The same features, in the same order for any query."""
        yield from ()

    def reach(self) -> Reach | None:
        """Of its pair features. With None, `recommend` scores every item."""
        return None

    @property
    def times(self) -> Tensor:
        assert self.data.times is not None
        return self.data.times


def usable_terms(data: Interactions) -> list[str]:
    """The names of the terms that the data has the columns for."""
    return [name for name, kind in Term.registry.items() if not kind.missing(data)]


def make_terms(data: Interactions, settings: TermSettings) -> dict[str, Term]:
    """The terms that `settings.terms` names."""
    for name in settings.terms:
        if name not in Term.registry:
            raise InputError(f"model.terms: there is no term named {name}. {suggest(name, Term.registry)}")
        if missing := Term.registry[name].missing(data):
            raise InputError(f"The {name} term needs {missing}. Supply that, or leave the term out of model.terms.")
    return {name: Term.registry[name](data, settings) for name in settings.terms}


class RatingTerm(Term):
    """A term that looks at the user's other ratings. It must never look at the one that it describes."""

    moments: Tensor  # the mean of the training ratings, and their unit

    def __init__(self, data: Interactions, settings: TermSettings) -> None:
        super().__init__(data, settings)
        self.register_buffer("moments", torch.tensor([0.0, 1.0]))

    def initialize(self) -> None:
        deviation, mean = torch.std_mean(self.data.values, correction=0)
        unit = (
            deviation if self.settings.rating_unit == "deviation" else self.data.values.max() - self.data.values.min()
        )
        self.moments = torch.stack([mean, unit.where(unit > 0, 1)])

    @cached_property
    def ratings(self) -> Tensor:
        return (self.data.values - self.moments[0]) / self.moments[1]

    @cached_property
    def user_means(self) -> Tensor:
        """Of `ratings`, which are not kept for this."""
        seen, ratings = self.data.seen, (self.data.values - self.moments[0]).div_(self.moments[1])
        return seen.sum_rows(ratings) / (seen.counts + self.settings.mean_prior)

    def deviations_of(self, users: Tensor, values: Tensor) -> Tensor:
        """r_uj − r̄_u. The mean is one constant for each user: a leave-one-out mean would encode the target.

        For a ranking it is 1 for a positive and 0 for any other row.
        """
        if self.settings.ranks:
            return self.data.is_positive(values).float()
        return (values - self.moments[0]).div_(self.moments[1]).sub_(self.user_means.index_select(0, users))

    @cached_property
    def deviations(self) -> Tensor:
        """Of every training rating."""
        return self.deviations_of(self.data.seen.rows, self.data.values)


class SetTerm(Term):
    """Adds |S|^-½ Σ_{j∈S} y_j to the user side, for a set S of items, with a y of its own for each item."""

    splits_users = False  # whether a user has several sets

    @property
    def strength(self) -> float:
        """What the sum is multiplied by."""
        return 1.0

    @property
    def sets(self) -> Sparse:
        """Each set's items."""
        raise NotImplementedError

    def choose(self, query: Query) -> tuple[Tensor, Tensor]:
        """Each example's set, and the member that it leaves out. Either may be −1."""
        raise NotImplementedError
