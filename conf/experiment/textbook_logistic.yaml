# @package _global_
# As textbook_cf, for labels: ŷ = σ(w_u·x_i + b_u), and the cross-entropy in place of the squared error.
defaults:
  - override /model: logistic

model:
  factors: 10
  regularization: 1
  bias_regularization: 0
  penalty: per_row
  global_mean: false
  optimizer: descent
