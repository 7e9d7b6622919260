# @package _global_
# Yelp2018, in the LightGCN split: data.path is its train.txt and data.test_path its test.txt. Both download by default.
# The blender was chosen on a random 10% of train.txt, and learns from such a part. The members are hardly tuned.
defaults:
  - override /model: ensemble
  - override /data: yelp2018

data:
  split: random
model:
  half_life: false
  trend: false
  blender: network
  count_floor: 10  # each item had 10 rows before the split, so a lower count would tell that it is in the test
  candidates: 40
  members:
    - {model: softmax, epochs: 60, factors: 128, temperature: 0.11, negative_weight: 1.1, dropout: 0.2}
    - {model: ials, epochs: 4, factors: 512, confidence: linear, alpha: 30, regularization: 100,
       popularity_damping: 0.4}
    - {model: bpr, epochs: 60, candidates: 32, learning_rate: 0.04, regularization: 0.04}
    - {model: ease, dropout: 2}
    - {model: itemknn, neighbors: 300}
