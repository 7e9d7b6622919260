"""The part that all plain matrix factorisations share."""

from torch import Tensor, nn

from penchant import kernels
from penchant.evaluation import attribution
from penchant.models.base.abilities import Parts, Side, Vectors
from penchant.models.base.model import Factors, Model


class FactorModel(Model):
    """score(u, i) = p_u·q_i, with `user_factors` (users, factors) and `item_factors` (items, factors)."""

    class Settings(Model.Settings):
        factors: Factors

    settings: Settings
    user_tables: tuple[str, ...] = ("user_factors",)
    initial_norm = 0.1

    def build(self) -> None:
        width = max(self.width, 1)  # with no factors, a column of zeros that never moves
        self.user_factors = nn.Parameter(kernels.new_table(self.data.user_count, width))
        self.item_factors = nn.Parameter(kernels.new_table(self.data.item_count, width))

    def initialize(self) -> None:
        for table in (self.user_factors, self.item_factors):
            if self.settings.factors and table.requires_grad:
                kernels.fill_uniform(table, self.initial_norm * (3 / self.settings.factors) ** 0.5)

    def score(self, users: Tensor, items: Tensor) -> Tensor:
        return (self.user_factors[users] * self.item_factors[items]).sum(-1)

    def vectors(self, time: float | None = None) -> Vectors:
        return Vectors(self.user_factors, self.item_factors)

    def embeddings(self, side: Side) -> Tensor | None:
        return (self.user_factors if side == "user" else self.item_factors) if self.settings.factors else None

    def explain(self, user: int, item: int, time: float | None) -> Parts:
        return explain_by_history(self.vectors(), self.data.positives, user, item)


def explain_by_history(vectors: Vectors, positives: kernels.Sparse, user: int, item: int) -> Parts:
    """Split a score among the user's positives, by a ridge fit."""
    history = positives.indices[slice(*positives.indptr[user : user + 2].tolist())]
    users, items, *_ = vectors
    problem = users[user], items[item], history, items[history], users.mean(0)
    return attribution.by_ridge_fit(*(part.numpy(force=True) for part in problem))
