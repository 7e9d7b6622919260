"""What a run asks of a model: a fit that validation stops, a test, and a fit for as long again on other rows."""

from typing import Any

from penchant import examining
from penchant.datamodules.holdout import HeldOut
from penchant.datamodules.interactions import Interactions
from penchant.distributed import fit_on_all_ranks
from penchant.evaluation.exam import Exam
from penchant.fitting import Watcher
from penchant.models import Model
from penchant.recipe import Recipe


class Learner:
    def __init__(self, recipe: Recipe, watch: Watcher) -> None:
        self.recipe, self.watch, self.epochs = recipe, watch, recipe.run.epochs

    def validate(self, data: Interactions, val: HeldOut, exam: Exam, stage: str) -> tuple[Model, dict[str, float]]:
        """The model and its figures."""
        model, self.epochs = fit_on_all_ranks(self.recipe, data, self.epochs, exam, self.watch(stage))
        return model, examining.figures(exam, model)

    def fit(self, data: Interactions, stage: str) -> Model:
        model, self.epochs = fit_on_all_ranks(self.recipe, data, self.epochs, None, self.watch(stage))
        return model

    def test(self, model: Model, held_out: HeldOut) -> dict[str, Any]:
        return examining.test(model, held_out)

    def summary(self) -> dict[str, Any]:
        return {"epochs": self.epochs}
