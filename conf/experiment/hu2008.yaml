# @package _global_
# Hu, Koren and Volinsky (2008): linear confidence, one λ for every row, exact solves.
defaults:
  - override /model: ials

model:
  confidence: linear
  alpha: 40
  frequency_scaling: 0
  solver: exact
  half_life: false
  trend: false
