"""What a run asks of a model: a fit that validation stops, a test, and a fit for as long again on other rows."""

from typing import Any

from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.evaluation.evaluator import Evaluator
from penchant.models import Model
from penchant.training import testing
from penchant.training.config import RunConfig
from penchant.training.distributed import fit_on_all_ranks
from penchant.training.fitting import Watcher


class Learner:
    def __init__(self, config: RunConfig, watch: Watcher) -> None:
        self.config, self.watch, self.epochs = config, watch, config.run.epochs

    def validate(
        self, data: Interactions, val: HeldOut, evaluator: Evaluator, stage: str
    ) -> tuple[Model, dict[str, float]]:
        """The model and its figures."""
        model, self.epochs = fit_on_all_ranks(self.config, data, self.epochs, evaluator, self.watch(stage))
        return model, testing.figures(evaluator, model)

    def fit(self, data: Interactions, stage: str) -> Model:
        model, self.epochs = fit_on_all_ranks(self.config, data, self.epochs, None, self.watch(stage))
        return model

    def test(self, model: Model, held_out: HeldOut) -> dict[str, Any]:
        return testing.test(model, held_out)

    def summary(self) -> dict[str, Any]:
        return {"epochs": self.epochs}
