# @package _global_
# MovieLens 100K, split u1: data.path is u1.base and data.test_path is u1.test. Both download by default.
# The settings were chosen on random parts of u1.base. The side data is data.items, such as u.item.
defaults:
  - override /model: ensemble
  - override /data: movielens_100k_u1

data:
  split: random
model:
  members:
    - {model: bayes, factors: 24, epochs: 250}
    - svdfeature
    - als
  blend_folds: 8
  blender: meta
