# @package _global_
# Gowalla, in the LightGCN split: data.path is its train.txt and data.test_path its test.txt. Both download by default.
# The settings and epochs were chosen on a random 10% of train.txt, and the blender learns from such a part.
defaults:
  - override /model: ensemble
  - override /data: gowalla

data:
  split: random
model:
  half_life: false
  trend: false
  blender: network
  count_floor: 10  # each item had 10 rows before the split, so a lower count would tell that it is in the test
  candidates: 40
  members:
    - {model: ials, epochs: 4, factors: 1024, confidence: linear, alpha: 30, regularization: 60,
       popularity_damping: 0.4}
    - {model: bpr, epochs: 120, candidates: 64, learning_rate: 0.04, regularization: 0.04}
    - {model: softmax, epochs: 60, factors: 256, temperature: 0.085, negative_weight: 1.2, dropout: 0.3,
       learning_rate: 0.01}
    - ease
    - {model: itemknn, neighbors: 300, shrinkage: 3, popularity: 0.25}
