k: [10, 20]    # the lengths of list at which rankings are measured
monitor: null  # picks the best epoch, such as recall@20, auc or mae; null is ndcg at the first k, rmse or log_loss
