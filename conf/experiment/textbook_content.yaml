# @package _global_
# As textbook_cf, with X given by data.items: J = ½ Σ (ŷ − y)² + λ/2 ‖W‖².
defaults:
  - override /model: content

model:
  regularization: 1
  bias_regularization: 0
  global_mean: false
  standardize: false
  optimizer: descent
