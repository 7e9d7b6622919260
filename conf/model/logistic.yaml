_target_: penchant.models.Logistic
factors: 64             # unused when the features are given
given_features: null    # take X from data.items instead of learning it; null is true if there are features
regularization: null    # λ for W and X
bias_regularization: null
item_biases: false
global_mean: true       # add μ
penalty: per_rating     # charge λ for each rating that touches a row, or once for each row with per_row
optimizer: fused        # or descent (full-batch, to convergence), or a torch optimiser, such as adam

search:
  factors: [16, 32, 64, 128]
  learning_rate: {low: 0.005, high: 0.15}
  regularization: {low: 0.003, high: 0.3}
  item_biases: [true, false]
