# @package _global_
# Amazon Beauty, which downloads by default. The test is each user's last item, ranked among all those that they lack.
# The item before it picks the epoch, and is then part of the user's history, but is never trained on.
defaults:
  - override /model: sasrec
  - override /data: beauty

refit: false
model:
  half_life: false
  trend: false
