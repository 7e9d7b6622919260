"""The steps of a run for one model. `Blending` has the same steps for an ensemble."""

from typing import Any

from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.evaluation.evaluator import Evaluator
from penchant.kernels import ranks
from penchant.models import Model
from penchant.models.base.lifecycle import with_history
from penchant.models.base.picking import pick_settings
from penchant.training import launcher, testing
from penchant.training.config import RunConfig
from penchant.training.distributed import fit_on_all_ranks
from penchant.training.fitting import Watcher, train_further, update_epochs


class Learner:
    """Validates, fits and tests one model. It remembers what validation chose, so that a refit uses the same."""

    def __init__(self, config: RunConfig, watch: Watcher) -> None:
        self.config, self.watch, self.epochs = config, watch, config.run.epochs
        self.val: HeldOut | None = None

    def validate(
        self, data: Interactions, val: HeldOut, evaluator: Evaluator, stage: str
    ) -> tuple[Model, dict[str, float]]:
        """Fit until validation stops improving. Returns the model and its validation metrics."""
        datamodule = self.config.datamodule.with_parts(data, val, evaluator)
        model, self.epochs = fit_on_all_ranks(self.config, datamodule, self.epochs, self.watch(stage))
        picked = pick_settings(model, self.config.model.open_settings, evaluator, val)
        self.config, self.val = self.config.with_model(**picked), val
        return model, testing.measured(evaluator, model, val)

    def fit(self, data: Interactions, stage: str) -> Model:
        """Fit for as many epochs as validation chose, or else the model's default."""
        datamodule = self.config.datamodule.with_parts(data)
        epochs = self.epochs if self.config.model.stops_early else self.config.run.epochs
        model, self.epochs = fit_on_all_ranks(self.config, datamodule, epochs, self.watch(stage))
        return model

    def with_history(self, model: Model, rows: Interactions) -> Model:
        """The model with later rows added to its users' histories, without training on them."""
        launcher.free_memory()
        return with_history(model, rows)

    def updated(self, model: Model, rows: Interactions) -> Model:
        """The model, trained briefly on later rows as well, as `update` would leave it."""
        later = self.with_history(model, rows)
        if ranks.count() > 1:
            return later
        datamodule = self.config.datamodule.with_parts(rows)
        return train_further(self.config, datamodule, later, update_epochs(model, self.epochs or 0))

    def test(self, model: Model, held_out: HeldOut) -> dict[str, Any]:
        launcher.free_memory()
        return testing.test(model, held_out, self.val, self.config.evaluation)

    def summary(self) -> dict[str, Any]:
        return {"epochs": self.epochs}
