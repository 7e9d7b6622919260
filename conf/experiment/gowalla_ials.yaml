# @package _global_
# Gowalla, in the LightGCN split: data.path is its train.txt and data.test_path its test.txt. Both download by default.
# The settings and epochs were chosen on a random 10% of train.txt.
defaults:
  - override /model: ials
  - override /data: gowalla

data:
  split: none
epochs: 4
model:
  half_life: false
  trend: false
  factors: 1024
  confidence: linear
  alpha: 30
  regularization: 60
  popularity_damping: 0.4
