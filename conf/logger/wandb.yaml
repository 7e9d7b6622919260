# Needs `pip install wandb`.
_target_: penchant.training.loggers.WandbLogger
save_dir: ${out}
project: penchant
group: ${out}
name: ${name} ${stage}
offline: false
