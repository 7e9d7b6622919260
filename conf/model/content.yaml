_target_: penchant.models.Content
regularization: null       # λ for a user's weights; null is 12, and less below 20,000 ratings
bias_regularization: null  # null is 4, and less below 20,000 ratings
global_mean: true          # add μ
standardize: true          # false learns the ratings as they are, and does not clip predictions
optimizer: fused           # or descent (full-batch, to convergence), or a torch optimiser, such as adam

search:
  regularization: {low: 0.5, high: 200}
  bias_regularization: {low: 0.5, high: 30}
