# @package _global_
# Gowalla, in the LightGCN split: data.path is its train.txt and data.test_path its test.txt. Both download by default.
# The settings and epochs were chosen on a random 10% of train.txt.
defaults:
  - override /model: bpr
  - override /data: gowalla

data:
  split: none
epochs: 180
model:
  half_life: false
  trend: false
  factors: 64
  candidates: 96
  learning_rate: 0.04
  regularization: 0.04
