"""Content-based filtering."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import PositiveInt

from penchant.datamodules.data.dataset import Needs
from penchant.datamodules.data.interactions import Interactions
from penchant.models.als import ALS
from penchant.models.base.model import Factors

EXACT_FEATURES = 64  # past this, conjugate gradients are faster


class Content(ALS, name="content"):
    """r̂ = w_u·x_i + b_u, with the features x_i given by `data.items`. It is `als` with only the user side learnt.

    Items that nobody has rated get scores too.
    """

    class Settings(ALS.Settings):
        factors: Factors = 1  # replaced by the count of features
        biases: bool = True
        solver: Literal["cg", "exact"] | None = None  # type: ignore[assignment]
        cg_steps: PositiveInt = 100

    distributes = None  # it is a single solve

    def __init__(self, data: Interactions, settings: Any) -> None:
        super().__init__(data, settings)
        self.max_epochs = 1 if self.fused else 1000

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return Needs(cls.feedback, item_features=True)

    @staticmethod
    def has_given_features(data: Interactions, settings: Any) -> bool:
        return True

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        yield from super().automatic_settings()
        yield "solver", "exact" if self.settings.factors <= EXACT_FEATURES else "cg"
