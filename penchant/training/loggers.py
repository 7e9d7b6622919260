"""Lightning's loggers, adapted to metrics such as `ndcg@10` that are logged by epoch."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch import loggers
lazy import wandb


class MLFlowLogger(loggers.MLFlowLogger):
    """MLflow allows no @ in a name, so `ndcg@10` becomes `ndcg_at_10`."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        super().log_metrics({name.replace("@", "_at_"): value for name, value in metrics.items()}, step)


class WandbLogger(loggers.WandbLogger):
    """Each fit is a run of its own. Lightning's logger would add the refit to the run that is still open."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        wandb.finish()
