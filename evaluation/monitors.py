"""The metric that picks the best epoch, trial or run. It imports nothing, so that `penchant compare` starts at once."""

MONITORS = {"implicit": "ndcg@10", "ratings": "rmse", "labels": "log_loss"}
HIGHER_IS_BETTER = {"ndcg@10"}
