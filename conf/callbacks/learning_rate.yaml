# Also logs the learning rate, for a model with a scheduler.
defaults:
  - default
  - _self_

learning_rate:
  _target_: lightning.pytorch.callbacks.LearningRateMonitor
