# @package _global_
# Zheng, Chen, Liu, Yang and Yu (2012): no μ, a plain mean for r̄_u, and each term as it is printed.
# It takes every term that the data can feed. Choose some with model.terms.
defaults:
  - override /model: svdfeature

model:
  link: sigmoid
  global_mean: false
  averaging: false
  regularization: 0.003       # the three λs: of factors,
  term_regularization: 0.001  # of y and w,
  bias_regularization: 0.002  # and of biases
  mean_prior: 0
  rating_unit: range
  session_weights: 1
  normalize_ancestors: false
  damping:
    neighbors: 1
    local_implicit: 1
    date_user_bias: 1
    date_item_bias: 1
    date_factor: 1
    day_bias: 0  # the paper has none
    time_of_day_bias: 1
    time_of_day_factor: 1
    session: 1
    ancestor_bias: 1
    ancestor_rating: 1
    level_bias: 1
    feature_bias: 0  # nor these
    feature_factor: 0
