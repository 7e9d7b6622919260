_target_: penchant.models.CollaborativeFiltering
factors: 64
regularization: null    # λ for W and X
bias_regularization: 0
item_biases: false
global_mean: true       # add μ
standardize: true       # false learns the ratings as they are, and does not clip predictions
penalty: per_rating     # charge λ for each rating that touches a row, or once for each row with per_row
optimizer: fused        # or descent (full-batch, to convergence), or a torch optimiser, such as adam

search:
  factors: [16, 32, 64, 128]
  learning_rate: {low: 0.002, high: 0.04}
  regularization: {low: 0.01, high: 0.3}
