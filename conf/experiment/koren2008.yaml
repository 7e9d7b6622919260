# @package _global_
# SVD++ (Koren 2008): r̂ = μ + b_u + b_i + q_i·(p_u + |N(u)|^-½ Σ y_j), on the ratings as they are.
# The rates and λs are Koren's for the Netflix ratings, from 1 to 5.
defaults:
  - override /model: svdpp

model:
  factors: 50
  standardize: false
  learning_rate: 0.007
  learning_rate_decay: 0.9
  regularization: 0.015
  term_regularization: 0.015
  bias_regularization: 0.005
