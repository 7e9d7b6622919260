# @package _global_
# ŷ = w_u·x_i + b_u on the ratings as they are, and J = ½ Σ (ŷ − y)² + λ/2 (‖W‖² + ‖X‖²).
# It is minimised by full-batch gradient descent, until the gradient vanishes.
defaults:
  - override /model: cf

model:
  factors: 10
  regularization: 1
  bias_regularization: 0
  penalty: per_row
  global_mean: false
  standardize: false
  optimizer: descent
