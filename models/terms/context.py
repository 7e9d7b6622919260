"""The circumstances of a row, such as its device or its country."""

from collections.abc import Iterator

from penchant.datamodules.data.interactions import Interactions
from penchant.models.terms.base import Feature, Query, Term, item_key, user_key


class Context(Term, name="context"):
    """For each value of each column of `data.columns.context`: a bias, a user bias, an item bias and a user factor.

    The factor is shared by all users, so it says which kinds of item are preferred in the context.
    """

    @classmethod
    def missing(cls, data: Interactions) -> str | None:
        return "columns of context (data.columns.context)" if data.contexts is None else None

    def features(self, query: Query) -> Iterator[Feature]:
        assert self.data.contexts is not None
        contexts, slow = query.contexts, self.settings.damping.context_bias
        if contexts is None:
            contexts = query.users.new_full((len(query.users), self.data.contexts.shape[1]), -1)
        for column, codes in enumerate(contexts.unbind(1)):
            given = codes >= 0
            yield Feature.each(f"bias {column}", "bias", "user", codes, where=given)
            yield Feature.each(f"user bias {column}", "bias", "user", user_key(query.users, codes), slow, where=given)
            yield Feature.each(f"item bias {column}", "bias", "item", item_key(query.items, codes), slow, where=given)
            yield Feature.each(f"taste {column}", "user", "user", codes, where=given)
