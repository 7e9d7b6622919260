# @package _global_
# Gowalla, in the LightGCN split: data.path is its train.txt and data.test_path its test.txt. Both download by default.
# The settings and epochs were chosen on a random 10% of train.txt.
defaults:
  - override /model: softmax
  - override /data: gowalla

data:
  split: none
epochs: 280
model:
  half_life: false
  trend: false
  factors: 64
  temperature: 0.075
  negative_weight: 1.2
  negatives: 2048
  dropout: 0.3
  learning_rate: 0.01
