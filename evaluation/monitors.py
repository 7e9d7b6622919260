"""Which way a metric improves. It imports nothing, so that `penchant compare` starts at once."""

ERRORS = {"rmse", "mae", "log_loss", "percentile_rank"}


def higher_is_better(metric: str) -> bool:
    return metric not in ERRORS
