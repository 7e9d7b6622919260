"""A finished run's settings and metrics, for its logger."""

from lightning.pytorch.loggers import Logger, TensorBoardLogger

from penchant.serving.recommender import Recommender
from penchant.training import tensorboard


def log_results(logger: Logger, recommender: Recommender, seed: int) -> None:
    metrics = recommender.metrics
    settings = {"model": metrics["model"], **metrics["settings"], "seed": seed}
    if isinstance(logger, TensorBoardLogger):
        tensorboard.show(logger, recommender, settings)
    else:
        logger.log_hyperparams(settings)
    results = {
        f"whole_run/{part}/{name}": value
        for part in ("val", "test", "baseline")
        for name, value in metrics.get(part, {}).items()
        if isinstance(value, float) and not name.endswith(("_low", "_high"))
    }
    logger.log_metrics(results | {"whole_run/epochs": metrics["epochs"]}, 0)
    logger.finalize("success")
