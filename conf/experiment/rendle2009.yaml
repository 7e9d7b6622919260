# @package _global_
# Rendle, Freudenthaler, Gantner and Schmidt-Thieme (2009): one uniform negative, plain SGD, and AUC picks the epoch.
defaults:
  - override /model: bpr

model:
  half_life: false
  trend: false
  sampler: uniform
  candidates: 1
  averaging: false
eval:
  monitor: auc
