defaults:
  - _self_
  - data: default
  - model: ials
  - trainer: default
  - eval: default
  - logger: tensorboard
  - callbacks: default
  - experiment: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

epochs: null          # train exactly this many; null stops when validation stops improving
refit: true           # then train again on every row, for the best number of epochs
seed: 0
threads: null         # null uses every core
deterministic: false  # make every model repeat exactly, which may be slower

name: ${hydra:runtime.choices.model}  # the model's name in tables and logs
stage: train          # set for each fit, so that loggers and callbacks can use it: train, refit, or an ensemble's member
out: runs/${name}/${now:%Y-%m-%d_%H-%M-%S}
overwrite: false      # replace the run in `out`, once the new one succeeds
resume: false         # go on from the checkpoints in `out`

hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: .
  sweep:
    subdir: ${hydra.job.num}
  help:
    app_name: penchant train
    header: "Train a recommender, for example: penchant train model=bpr data.path=plays.csv out=runs/plays"
