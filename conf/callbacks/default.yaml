# Lightning callbacks by name, made anew for each fit. A run adds early stopping and the checkpoints that it resumes from.
progress:
  _target_: penchant.training.progress.EpochBar
  title: ${stage}
throughput:
  _target_: penchant.training.progress.Throughput
