# @package _global_
# MovieLens 100K, split u1: data.path is u1.base and data.test_path is u1.test. Both download by default.
# The settings were chosen on random parts of u1.base. The item table only supplies titles.
defaults:
  - override /model: bayes
  - override /data: movielens_100k_u1

data:
  split: none
epochs: 600
model:
  factors: 32
  samples: 200
  item_features: false
