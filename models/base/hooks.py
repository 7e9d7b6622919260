"""The Lightning hooks that train, validate and test any model, by its fused kernel or by autograd."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
import torch
from lightning import Callback, LightningModule
from torch import Tensor

from penchant.datamodules.base import DataModule
from penchant.datamodules.data.holdout import HeldOut
from penchant.errors import Diverged, InputError
from penchant.evaluation.evaluator import Evaluator
from penchant.evaluation.held_out import NOTHING_TO_TEST
from penchant.kernels.thread_pools import sleeping_threads
from penchant.models.base.averaging import Averaging
from penchant.models.base.measuring import scorer_for, test_metrics
from penchant.models.base.optimizers import make_optimizer, refuse_what_a_kernel_ignores
from penchant.models.base.picking import pick_settings
from penchant.models.base.ranker import Ranker

if TYPE_CHECKING:
    from penchant.models.base.model import Model


class SleepingThreads(Callback):
    """Makes idle threads sleep during a fit, so that it stays quick on a busy machine."""

    def __init__(self) -> None:
        self.held = ExitStack()

    def on_fit_start(self, *_: Any) -> None:
        self.held.enter_context(sleeping_threads())

    def on_fit_end(self, *_: Any) -> None:
        self.held.close()

    def on_exception(self, *_: Any) -> None:
        self.held.close()


class Hooks(LightningModule):
    """The base of `Model`, which holds everything that these hooks call."""

    _next_pick = 0
    _loss_sum: float | Tensor = 0.0  # of the epoch so far
    epochs_trained: int | None = None  # by the last Trainer, as far as the weights reflect it
    loss_limit = math.inf  # a mean loss past this has diverged
    learning_rate: float  # of a fused kernel, as any scheduler has left it

    @property
    def _model(self) -> Model:
        return cast("Model", self)

    @property
    def _datamodule(self) -> DataModule:
        datamodule = getattr(self.trainer, "datamodule", None)
        if not isinstance(datamodule, DataModule):
            raise InputError(
                f"Give the Trainer a datamodule, as in datamodule={self._model.datamodule.__name__}(path)."
            )
        return datamodule

    def configure_optimizers(self) -> Any:
        settings = self._model.settings
        if not self._model.max_epochs:
            return None
        return make_optimizer(settings.optimizer, self.parameters(), settings.learning_rate)

    def configure_callbacks(self) -> list[Callback]:
        return [Averaging(), SleepingThreads()]

    def on_fit_start(self) -> None:
        """A model extends this to prepare what only training needs, and drops that again in `on_fit_end`."""
        if self.trainer.precision not in ("32-true", "16-mixed", "bf16-mixed"):
            raise InputError(f"precision={self.trainer.precision} is not supported. Use 32-true, or a mixed one.")
        if self._model.fused:
            refuse_what_a_kernel_ignores(self.trainer, self._model.kernel_has_learning_rate)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor | None:
        model, trainer = self._model, self.trainer
        if not model.max_epochs:  # a model such as `popular` has nothing to train
            trainer.should_stop = True
            return None
        self.epochs_trained = trainer.current_epoch + 1
        if batch_idx == 0:  # not in on_train_epoch_start, which a subclass may replace
            self._loss_sum = 0.0
        if model.fused:
            assert model.fused_step is not None
            self.learning_rate = trainer.optimizers[0].param_groups[0]["lr"]
            with torch.no_grad():
                loss = torch.as_tensor(model.fused_step(batch), dtype=torch.float64, device=self.device)
        else:
            loss = model.loss(batch) * trainer.world_size  # DDP averages the ranks' gradients, and the loss is a sum
        self._loss_sum += loss.detach()
        if batch_idx + 1 == trainer.num_training_batches:
            self._report_loss(batch_idx + 1)
        return loss

    def backward(self, loss: Tensor, *arguments: Any, **keywords: Any) -> None:
        if not self._model.fused:
            super().backward(loss, *arguments, **keywords)

    def _report_loss(self, batches: int) -> None:
        data, loader = self._model.data, self._datamodule.train_loader
        assert loader is not None
        self.examples_in_epoch = data.total(loader.examples * batches / len(loader))
        loss_sum = self.trainer.strategy.reduce(torch.as_tensor(self._loss_sum))  # under DDP, the ranks' mean
        loss = data.total(float(loss_sum)) / self.examples_in_epoch
        if not loss < self.loss_limit:
            raise Diverged(f"Training diverged, to a loss of {loss:.3g}. {self.divergence_remedy()}")
        self._log_by_epoch({"train/loss": loss})

    def _log_by_epoch(self, metrics: dict[str, float]) -> None:
        """Pass metrics straight to callbacks and loggers. `self.log` takes longer than a whole epoch on small data."""
        self.trainer.callback_metrics.update(
            {name: torch.tensor(value, device="cpu") for name, value in metrics.items()}
        )
        for logger in self.loggers:
            logger.log_metrics(metrics, self.current_epoch + 1)

    def divergence_remedy(self) -> str:
        """What to change when training diverges."""
        rate = self._model.settings.learning_rate
        return f"Set model.learning_rate below {rate:g}." if rate else "Raise model.regularization."

    def _refuse_infinite_weights(self) -> None:
        """A pass over the weights can outlast a small epoch, so they are checked only before they are used."""
        total = float(sum(weights.detach().sum() for weights in self.parameters()))
        if not math.isfinite(self._model.data.total(total)):
            raise Diverged(f"Training diverged: some weights are no longer finite. {self.divergence_remedy()}")

    def on_train_end(self) -> None:
        self._refuse_infinite_weights()

    def validation_step(self, evaluator: Evaluator, batch_idx: int) -> None:
        self._refuse_infinite_weights()
        with self._scoring():
            self._pick_settings_if_due(evaluator)
            measured = evaluator.measure(scorer_for(self._model, self._datamodule.val))
        measured = self.trainer.strategy.broadcast(measured)  # so that all ranks stop at the same epoch
        metrics = {f"val/{name}": value for name, value in measured.items()}
        if self.trainer.state.fn != "fit":
            self.log_dict(metrics, batch_size=1)
        elif not self.trainer.sanity_checking:
            self._log_by_epoch(metrics)
            self.trainer.progress_bar_metrics[f"val/{evaluator.monitor}"] = measured[evaluator.monitor]

    def _pick_settings_if_due(self, evaluator: Evaluator) -> None:
        """Pick settings such as `half_life` after epochs 1, 2, 4, 8 and so on.

        That keeps the cost small, and gives checkpoints the values.
        """
        is_fitting = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
        if is_fitting and self.current_epoch >= self._next_pick:
            self._next_pick = 2 * self.current_epoch + 1
            pick_settings(self._model, self._model.open_settings, evaluator, self._datamodule.val)

    def test_step(self, held_out: HeldOut, batch_idx: int) -> None:
        with self._scoring():
            measured = test_metrics(self._model, held_out, self._datamodule.evaluation)
        if measured is None:
            raise InputError(f"There is nothing to test: {NOTHING_TO_TEST}.")
        self.log_dict({f"test/{name}": float(value) for name, value in measured.items()}, batch_size=1)

    def predict_step(self, users: Tensor, batch_idx: int) -> pd.DataFrame:
        """Each user's best items, as many as the first `eval.k`, in the columns user, rank, item and score."""
        model, k = self._model, self._datamodule.evaluation.k[0]
        assert model.source is not None
        with self._scoring():
            ranker, seen = Ranker(model), model.data.seen
            users = users[ranker.knows(users)]
            items, scores = ranker.top_k(users, k, seen.emptied() if model.data.repeats else seen)
        rows, ranks = (items >= 0).nonzero().unbind(1)
        columns = {
            "user": model.source.users[users[rows].numpy(force=True)],
            "rank": (ranks + 1).numpy(force=True),
            "item": model.source.items[items[rows, ranks].numpy(force=True)],
            "score": scores[rows, ranks].numpy(force=True),
        }
        return pd.DataFrame(columns)

    @contextmanager
    def _scoring(self) -> Iterator[None]:
        """The top-k kernels take float32 even under mixed precision, and inference mode cannot share weights."""
        with torch.inference_mode(False), torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            yield
