"""Callbacks that show a run: a progress bar, and throughput for the logger."""

from datetime import timedelta
from time import perf_counter
from typing import Any

from lightning import Callback, LightningModule, Trainer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from penchant.training.stopping import StopAtBest

SECONDS_BETWEEN_LINES = 10  # when stderr is not a terminal, lines take the place of the bar


class EpochBar(Callback):
    """One bar for the whole fit, on stderr. Lightning's own restarts with each epoch, which may last 2 ms."""

    def __init__(self, title: str) -> None:
        columns = TextColumn(f"{title:<9}"), BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}")
        self.progress = Progress(*columns, console=Console(stderr=True), refresh_per_second=4)
        self.task = self.progress.add_task("starting (the first run also compiles the kernels)", total=None)
        self.title, self.printed_at = title, perf_counter()

    def on_train_start(self, trainer: Any, module: LightningModule) -> None:
        validator = trainer.datamodule.validator
        self.shown = ["train/loss", *([f"val/{validator.monitor}"] if validator else [])]
        if not any(isinstance(each, StopAtBest) for each in trainer.callbacks):
            self.progress.update(self.task, total=trainer.max_epochs)
        self.progress.start()

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        metrics, epochs = trainer.callback_metrics, trainer.current_epoch + 1
        parts = [f"{name} {float(metrics[name]):.4f}" for name in self.shown if name in metrics]
        if (left := self.progress.tasks[0].time_remaining or 0) > 2:
            parts.append(f"{timedelta(seconds=left)} left")
        line = "  ".join([f"epoch {epochs}", *parts])
        self.progress.update(self.task, completed=epochs, description=line)
        if not self.progress.console.is_terminal and perf_counter() - self.printed_at > SECONDS_BETWEEN_LINES:
            self.progress.console.print(f"{self.title:<9} {line}", markup=False)
            self.printed_at = perf_counter()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.progress.update(self.task, total=trainer.current_epoch)
        self.progress.stop()

    def on_exception(self, *_: Any) -> None:
        self.progress.stop()


class Throughput(Callback):
    """Logs examples a second, sampling included and validation left out."""

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.started = perf_counter()

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        if batch_idx + 1 == trainer.num_training_batches and trainer.logger:
            speed = module.examples_in_epoch / (perf_counter() - self.started)
            trainer.logger.log_metrics({"train/examples_per_second": speed}, trainer.current_epoch + 1)
