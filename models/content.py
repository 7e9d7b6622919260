"""Content-based filtering."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import PositiveInt

from penchant.conf.validation import Automatic
from penchant.datamodules.data.dataset import Needs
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
        solver: Automatic[Literal["cg", "exact"]] = None  # type: ignore[assignment]
        cg_steps: PositiveInt = 100
        penalty: Literal["per_row"] = "per_row"  # so that the settings of textbook_cf apply here too

    settings: Settings
    distributes = None  # it is a single solve

    @property
    def has_given_features(self) -> bool:
        return True

    def needs(self) -> Needs:
        return Needs(self.feedback, item_features=True)

    def build(self) -> None:
        super().build()
        if not self.full_batch:
            self.max_epochs = 1 if self.fused else 1000

    def automatic_settings(self) -> Iterator[tuple[str, Any]]:
        if len(self.data.metadata.feature_names) <= EXACT_FEATURES:
            yield "solver", "exact"
        yield from super().automatic_settings()
