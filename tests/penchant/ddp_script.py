"""A user's own model, and a script that trains under a stock Trainer: python ddp_script.py PLAYS FOLDER"""

import sys
from pathlib import Path

import lightning
import torch
from torch.nn.functional import logsigmoid

import penchant
from penchant.datamodules import TriplesDataModule


class Dot(penchant.Model, name="dot"):
    def build(self):
        self.users = torch.nn.Parameter(0.1 * torch.randn(self.data.user_count, 8))
        self.items = torch.nn.Parameter(0.1 * torch.randn(self.data.item_count, 8))

    def score(self, users, items):
        return (self.users[users] * self.items[items]).sum(1)

    def loss(self, batch):
        margins = self.score(batch.users, batch.positives) - self.score(batch.users, batch.negatives[:, 0])
        return -logsigmoid(margins).sum()


def trained(path, **settings):
    """The model and its last metrics. Plain SGD shows any error in the size of the averaged gradient."""
    lightning.seed_everything(0)
    model, quiet = Dot(optimizer="sgd", learning_rate=0.1), {"logger": False, "enable_checkpointing": False}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=3, enable_progress_bar=False, **quiet, **settings)
    trainer.fit(model, datamodule=TriplesDataModule(path))
    return model, {name: float(value) for name, value in trainer.callback_metrics.items()}


if __name__ == "__main__":
    model, metrics = trained(sys.argv[1], strategy="ddp", devices=2)
    torch.save((model.state_dict(), metrics), Path(sys.argv[2]) / f"rank{model.global_rank}.pt")
