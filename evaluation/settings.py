"""The `eval.*` settings. Defaults and meanings are in conf/eval/default.yaml."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from penchant.conf.defaults import defaults
from penchant.conf.validation import checked
from penchant.datamodules.data.settings import Feedback, Settings
from penchant.errors import InputError, suggest
from penchant.evaluation.ranking_metrics import RANKING_METRICS

type Cutoff = Annotated[int, Field(ge=1, le=1000)]


class EvalSettings(Settings):
    k: Annotated[list[Cutoff], BeforeValidator(lambda k: [k] if isinstance(k, int) else k), Field(min_length=1)]
    monitor: str | None

    @classmethod
    def of(cls, **settings: Any) -> EvalSettings:
        return checked(cls, defaults("eval/default") | settings, "eval.")

    def monitor_for(self, feedback: Feedback) -> str:
        """The metric that picks the best epoch."""
        choices = {
            "implicit": [*(f"{name}@{k}" for k in self.k for name in RANKING_METRICS), "auc", "percentile_rank"],
            "ratings": ["rmse", "mae"],
            "labels": ["log_loss", "auc"],
        }[feedback]
        if self.monitor is not None and self.monitor not in choices:
            raise InputError(
                f"eval.monitor={self.monitor} is not measured with this model and eval.k={self.k}. "
                + suggest(self.monitor, choices)
            )
        return self.monitor or choices[0]
