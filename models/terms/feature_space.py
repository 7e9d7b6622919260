"""The parameters behind a set of terms, and the terms' features in the form that the kernel takes."""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor, nn

from penchant import kernels
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError
from penchant.kernels import Sparse
from penchant.kernels.features import BIAS, ITEM_SIDE, USER_SIDE, WEIGHT, Entries, Features, Sets
from penchant.models.terms import Feature, Query, SetTerm, Term
from penchant.models.terms.base import KEY_BITS, About, Reach, with_users_renumbered
from penchant.models.terms.keyed import Keyed, KeySet, joined_entries, joined_sets, keyed, looked_up, numbered_afresh

ROWS_AT_ONCE = 2**16
OWN_SLOTS, SLOTS = 8, 2 ** (63 - KEY_BITS)  # numbers for the names of features, in the top bits of a key
KEPT_FEATURES = 2**26  # ratings × terms: about 3 GB
TABLE_KEYS = {"scalars": "scalar_keys", "factors": "factor_keys"}
SCALAR_KINDS = {"bias": BIAS, "weight": WEIGHT}


class FeatureSpace(nn.Module):
    """A parameter exists only for the keys that occur in training. Any other key adds nothing to a score."""

    scalar_keys: Tensor  # sorted: the feature's number, then its key
    factor_keys: Tensor

    def __init__(self, terms: dict[str, Term], data: Interactions, factors: int) -> None:
        super().__init__()
        self.terms, self.data = nn.ModuleDict(terms), data
        self.listed = list(terms.values())
        self.set_terms = [term for term in self.listed if isinstance(term, SetTerm)]
        self.groups = {"user": USER_SIDE, "item": ITEM_SIDE}
        pairs = [pair for term in self.listed for pair in term.products]
        for group in (group for pair in pairs for group in pair):
            self.groups.setdefault(group, len(self.groups))
        self.products = tuple((self.groups[left], self.groups[right]) for left, right in pairs)
        self._built: Features | None = None
        self.context: Tensor | None = None  # for queries that have none: one row, or one for each pair
        self._further_slots: list[int] = []
        self.register_buffer("scalar_keys", torch.empty(0, dtype=torch.int64))
        self.register_buffer("factor_keys", torch.empty(0, dtype=torch.int64))
        self.scalars, self.factors = nn.Parameter(torch.empty(0)), nn.Parameter(torch.empty(0, factors))
        self.set_factors = nn.Parameter(kernels.new_table(len(self.set_terms) * data.item_count, factors))

    @property
    def keeps_features(self) -> bool:
        """Whether the training rows' features are built once. If they are too many, each batch builds its own."""
        return len(self.data) * sum(term.cost for term in self.listed) <= KEPT_FEATURES

    def initialize(self, norm: float, old: FeatureSpace | None = None) -> None:
        """Find the keys that occur. Those that an `old` space has start from its weights."""
        for position, term in enumerate(self.listed):
            term.initialize()
            if old:
                term.inherit(old.listed[position])
        if self.keeps_features:
            parts = [self._describe(query) for query in self._training_query().split(ROWS_AT_ONCE)]
            scalar, self.scalar_keys = numbered_afresh([scalar for scalar, _, _ in parts], self.scalar_keys)
            latent, self.factor_keys = numbered_afresh([latent for _, latent, _ in parts], self.factor_keys)
            self._built = Features(scalar, latent, self.products, joined_sets([sets for _, _, sets in parts if sets]))
        else:
            self.scalar_keys, self.factor_keys = self._keys_that_occur()
        width = self.factors.shape[1]
        self.scalars.data = self.scalars.new_zeros(len(self.scalar_keys))
        self.factors.data = kernels.new_table(len(self.factor_keys), width, self.factors.device)
        if self.products:  # a product of zeros would never move
            sample = self._numbered(next(self._training_queries(ROWS_AT_ONCE)))
            multiplied = [feature for feature in sample if self.groups.get(feature.role, 0) > ITEM_SIDE]
            names = [key >> KEY_BITS for feature in multiplied for key in feature.keys[:1].tolist()]
            rows = torch.isin(self.factor_keys >> KEY_BITS, self.factor_keys.new_tensor(names)).nonzero().squeeze(1)
            self.factors.data[rows] = torch.randn(len(rows), width, device="cpu").to(rows.device) * norm / width**0.5
        if old:
            self._inherit(old)

    def _inherit(self, old: FeatureSpace) -> None:
        for table, keys in TABLE_KEYS.items():
            ours, theirs = getattr(self, keys), getattr(old, keys)
            if len(ours):
                rows = torch.searchsorted(ours, theirs).clamp_(max=len(ours) - 1)
                getattr(self, table).data[rows[ours[rows] == theirs]] = getattr(old, table).data[ours[rows] == theirs]
        for family, rows in enumerate(old.set_factors.data.split(old.data.item_count)):
            self.set_factors.data[family * self.data.item_count :][: len(rows)] = rows

    def keyed_for(self, kept: Tensor | None) -> dict[str, Tensor]:
        """The keyed tables with no user's rows but the `kept` users', which are renumbered from 0."""
        numbers = self.scalar_keys.new_full((self.data.user_count,), -1)
        if kept is not None:
            numbers[kept] = torch.arange(len(kept), device=kept.device)
        weights: dict[str, Tensor] = {}
        for table, keys in TABLE_KEYS.items():
            stays, renumbered = with_users_renumbered(getattr(self, keys), numbers)
            weights |= {table: getattr(self, table).data[stays], keys: renumbered[stays]}
        return weights

    def _training_query(self) -> Query:
        rows = slice(None if self.listed else 0)
        seen = self.data.seen
        times, contexts = (each if each is None else each[rows] for each in (self.data.times, self.data.contexts))
        return Query.at(seen.rows if self.listed else seen.indices[rows], seen.indices[rows], times, contexts)

    def _training_queries(self, size: int) -> Iterator[Query]:
        """As `_training_query().split(size)`, without a user's number for every row at once."""
        data = self.data
        for start in range(0, len(data), size):
            rows = slice(start, min(start + size, len(data)))
            entries = torch.arange(rows.start, rows.stop, device=data.values.device)
            users = torch.searchsorted(data.seen.indptr, entries, right=True, out_int32=True) - 1
            times, contexts = (each if each is None else each[rows] for each in (data.times, data.contexts))
            yield Query.at(users, data.seen.indices[rows], times, contexts)

    def _keys_that_occur(self) -> list[Tensor]:
        """The sorted keys of the scalars and of the factors."""
        scalars, factors = KeySet(self.scalar_keys), KeySet(self.factor_keys)
        for query in self._training_queries(16 * ROWS_AT_ONCE):
            for feature in self._numbered(query):
                (scalars if feature.role in SCALAR_KINDS else factors).add(feature.keys)
        return [scalars.sorted(), factors.sorted()]

    def training_features(self) -> Features:
        """The features of the training rows. They are not cached here, so the caller should keep them."""
        built, self._built = self._built, None
        return built or self.encode_many(self._training_query())

    def encode_many(self, query: Query) -> Features:
        scalar, latent, _, sets = zip(*map(self.encode, query.split(ROWS_AT_ONCE)), strict=True)
        return Features(
            joined_entries(scalar), joined_entries(latent), self.products, joined_sets(list(filter(None, sets)))
        )

    def _numbered(self, query: Query, about: About | None = None, terms: int | None = None) -> Iterator[Feature]:
        """Features with keys that are unique across terms."""
        if query.contexts is None and self.context is not None:
            query = query._replace(contexts=self.context.expand(len(query.users), -1))
        for position, term in enumerate(self.listed[:terms]):
            if about == "pair" and not term.has_pair_features:
                continue
            numbers: dict[str, int] = {}
            for feature in term.features(query):
                number = numbers.setdefault(feature.name, len(numbers))
                if about in (None, feature.about):
                    yield feature._replace(keys=feature.keys | self._slot(position, number, query) << KEY_BITS)

    def _slot(self, position: int, number: int, query: Query) -> int:
        """Each term has `OWN_SLOTS` for its first features. Its further ones come after those of all the terms."""
        if number < OWN_SLOTS:
            return position * OWN_SLOTS + number
        if not self._further_slots:
            sample = Query(query.users[:1], query.items[:1], query.times[:1])
            counts = [len({feature.name for feature in term.features(sample)}) for term in self.listed]
            starts = list(accumulate((max(count - OWN_SLOTS, 0) for count in counts), initial=OWN_SLOTS * len(counts)))
            if starts[-1] > SLOTS:
                raise InputError(
                    f"The terms have over {SLOTS} names of features. Tell some apart by their keys instead."
                )
            self._further_slots = starts
        return self._further_slots[position] + number - OWN_SLOTS

    @property
    def has_pair_features(self) -> bool:
        return any(term.has_pair_features for term in self.listed)

    @cached_property
    def _members(self) -> Sparse:
        if len(self.set_terms) == 1:
            return self.set_terms[0].sets
        shifted = [
            Sparse(term.sets.indptr, term.sets.indices + n * self.data.item_count)
            for n, term in enumerate(self.set_terms)
        ]
        return Sparse.stack(shifted)

    def runs(self) -> Tensor | None:
        """Each training rating's set in the first family that is finer than the user, numbered from 0."""
        for term in self.set_terms:
            if term.splits_users:
                return term.choose(self._training_query())[0].int()
        return None

    def _describe(
        self, query: Query, about: About | None = None, terms: int | None = None
    ) -> tuple[Keyed | None, Keyed | None, Sets | None]:
        features = list(self._numbered(query, about, terms))
        scalar = [(feature, SCALAR_KINDS[feature.role]) for feature in features if feature.role in SCALAR_KINDS]
        latent = [(feature, self.groups[feature.role]) for feature in features if feature.role not in SCALAR_KINDS]
        sets = self._sets(query, terms) if self.set_terms and about in (None, "user") else None
        return keyed(scalar, len(query.users)), keyed(latent, len(query.users)), sets

    def encode(self, query: Query, about: About | None = None, terms: int | None = None) -> Features:
        """With `about`, only the features about that; with `terms`, only that many of the terms."""
        scalar, latent, sets = self._describe(query, about, terms)
        return Features(looked_up(scalar, self.scalar_keys), looked_up(latent, self.factor_keys), self.products, sets)

    def _sets(self, query: Query, terms: int | None) -> Sets:
        chosen, skipped, first_set = [], [], 0
        for n, term in enumerate(self.set_terms):
            sets, items = term.choose(query) if term in self.listed[:terms] else [torch.full_like(query.users, -1)] * 2
            chosen.append(torch.where(sets >= 0, sets + first_set, -1))
            skipped.append(torch.where(items >= 0, items + n * self.data.item_count, -1))
            first_set += len(term.sets.indptr) - 1
        return Sets(
            self._members,
            self.scalars.new_tensor([term.strength for term in self.set_terms]),
            torch.stack(chosen, 1).int(),
            torch.stack(skipped, 1).int(),
        )

    def scalar_sum(self, entries: Entries | None, count: int) -> Tensor:
        if entries is None:
            return self.scalars.new_zeros(count)
        return entries.rows.sum_rows(self.scalars[entries.rows.indices] * entries.values)

    def reach(self) -> Reach | None:
        """Of all the terms' pair features, if each term knows its own."""
        reaches = [term.reach() for term in self.listed if term.has_pair_features]
        known = [each for each in reaches if each]
        if not known or len(known) < len(reaches) or sum(bool(each.groups) for each in known) > 1:
            return None
        rows = torch.cat([each.items.rows for each in known])
        columns = torch.cat([each.items.indices for each in known])
        return Reach(
            Sparse.from_pairs(rows, columns, self.data.item_count), max((each.groups for each in known), key=len)
        )

    def pair_terms(self, users: Tensor, items: Tensor, times: Tensor | None) -> Tensor:
        """What the features that depend on both the user and the item add to z."""
        return self.scalar_sum(self.encode(Query.at(users, items, times), about="pair").scalar, len(users))

    def evaluate(self, features: Features, user_side: Tensor, item_side: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """All of z that the terms add outside the main product, and the two sides of that product."""
        total = self.scalar_sum(features.scalar, len(user_side))
        if features.sets:
            sums, sizes = _set_sums(features.sets, self.set_factors)
            user_side = user_side + (sums * (features.sets.strengths / sizes.clamp(min=1).sqrt())[..., None]).sum(1)
        if features.latent:
            rows, values, groups = features.latent
            vectors = [
                rows.where(groups == group).times(self.factors, values[groups == group])
                for group in range(features.groups)
            ]
            user_side, item_side = user_side + vectors[USER_SIDE], item_side + vectors[ITEM_SIDE]
            total = total + sum((vectors[left] * vectors[right]).sum(1) for left, right in features.products)
        return total, user_side, item_side

    def squares(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """Σ ‖row‖² over the factors, the biases, and the y and w that the examples touch."""
        factors = biases = weights = self.scalars.new_zeros(())
        if features.latent:
            factors = self.factors[features.latent.rows.indices].square().sum()
        if features.scalar:
            squares, kinds = self.scalars[features.scalar.rows.indices].square(), features.scalar.kinds
            biases, weights = squares[kinds == BIAS].sum(), squares[kinds == WEIGHT].sum()
        if features.sets:
            weights = weights + _set_sums(features.sets, self.set_factors.square().sum(1, keepdim=True))[0].sum()
        return factors, biases, weights

    def side(self, about: About, own_factors: Tensor, time: float | None) -> tuple[Tensor, Tensor]:
        """For every user or every item, what the features about it alone add to z, and its side of the product."""
        if not self.listed:
            return own_factors.new_zeros(len(own_factors)), own_factors
        totals, sides = [], []
        for ids in torch.arange(len(own_factors), dtype=torch.int32, device=own_factors.device).split(ROWS_AT_ONCE):
            times = None if time is None else torch.full_like(ids, time, dtype=torch.float64)
            query = (
                Query.at(ids, torch.zeros_like(ids), times)
                if about == "user"
                else Query.at(torch.zeros_like(ids), ids, times)
            )
            features = self.encode(query, about)
            if features.sets:  # a set loses a member only for an item that the user has seen
                features = features._replace(
                    sets=features.sets._replace(skipped=torch.full_like(features.sets.skipped, -1))
                )
            total, user_side, item_side = self.evaluate(features, own_factors[ids], own_factors[ids])
            totals.append(total)
            sides.append(user_side if about == "user" else item_side)
        return torch.cat(totals), torch.cat(sides)


def _set_sums(sets: Sets, table: Tensor) -> tuple[Tensor, Tensor]:
    """Σ table[member] and the count of members, for each example and family. Each distinct set is summed once."""
    distinct, which = sets.chosen.clamp(min=0).unique(return_inverse=True)
    members, _ = sets.members.take(distinct)
    skips = sets.skipped >= 0
    sums = members.times(table)[which]
    if skips.any():
        sums = sums - table[sets.skipped] * skips[..., None]
    sizes = (members.counts[which] - skips.long()) * (sets.chosen >= 0)
    return sums * (sizes > 0)[..., None], sizes.float()
