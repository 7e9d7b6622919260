# @package _global_
# Gowalla, in the LightGCN split: data.path is its train.txt and data.test_path its test.txt. Both download by default.
# The settings were chosen on a random 10% of train.txt, in shorter runs. The published figure is for 64 factors.
defaults:
  - override /model: softmax
  - override /data: gowalla

data:
  split: none
epochs: 150
model:
  half_life: false
  trend: false
  factors: 256
  temperature: 0.085
  negative_weight: 1.2
  dropout: 0.3
  learning_rate: 0.01
