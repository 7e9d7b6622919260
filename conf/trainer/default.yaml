# Any argument of lightning.Trainer may be added, such as trainer.max_time=00:00:10:00.
_target_: lightning.Trainer
accelerator: auto
devices: 1    # GPUs, or processes on a CPU, on each machine
num_nodes: 1  # machines, each started by torchrun
