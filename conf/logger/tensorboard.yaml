_target_: lightning.pytorch.loggers.TensorBoardLogger
save_dir: ${out}/tensorboard
name: ""
version: ${stage}
default_hp_metric: false
