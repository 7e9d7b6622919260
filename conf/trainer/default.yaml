# Any argument of lightning.Trainer may be added, such as trainer.max_time=00:00:10:00.
accelerator: auto
devices: 1
