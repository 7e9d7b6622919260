"""The LightningDataModule that reads a table, splits it and hands out the parts."""

import codecs
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any, ClassVar, Protocol, Self, cast

import torch
from lightning import LightningDataModule

from penchant.conf.defaults import defaults
from penchant.conf.validation import checked, overridden
from penchant.datamodules.data import holdout
from penchant.datamodules.data.dataset import Dataset, Needs
from penchant.datamodules.data.holdout import HeldOut, Split
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.data.source import Source
from penchant.datamodules.loader import Epoch, Loader
from penchant.errors import InputError
from penchant.evaluation.evaluator import Evaluator
from penchant.evaluation.held_out import evaluator_for
from penchant.evaluation.settings import EvalSettings

USERS_PER_PREDICTION = 2**14


class Consumer(Protocol):
    """What a datamodule asks of the model that it feeds."""

    data: Interactions

    @property
    def feedback(self) -> Feedback: ...

    def needs(self) -> Needs: ...

    def loader_options(self) -> dict[str, Any]: ...


class DataModule(LightningDataModule):
    """Interactions, split into a training, a validation and a test part.

    Args:
        path: A file, a folder of parts, a DataFrame or a scipy matrix. None is the generated demo data.
        eval: The `eval.*` settings, such as `{"k": [5, 50], "monitor": "recall@50"}`.
        settings: The `data.*` settings, such as `split="last"`.

    A subclass sets `loader`, which decides what a training batch holds. Validation and test are one batch each.
    """

    loader: ClassVar[type[Loader]]

    def __init__(self, path: Any = None, *, eval: Mapping[str, Any] | None = None, **settings: Any) -> None:
        super().__init__()
        self.settings = checked(DataSettings, overridden(defaults("data/default"), {"path": path, **settings}), "data.")
        try:
            codecs.lookup(encoding := self.settings.encoding)
        except LookupError:
            raise InputError(f"data.encoding={encoding} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
        self.evaluation = EvalSettings.of(**eval or {})
        self.order_seed: int | None = None  # of the batches; None takes torch's seed
        self.dataset: Dataset | None = None
        self.source: Source | None = None
        self.train: Interactions | None = None
        self.val: HeldOut | None = None
        self.test: HeldOut | None = None
        self.validator: Evaluator | None = None
        self.train_loader: Loader | None = None

    def with_parts(self, train: Interactions, val: HeldOut | None = None, validator: Evaluator | None = None) -> Self:
        """A copy of this datamodule that serves rows which are already read and split."""
        other = copy(self)
        other.train, other.val, other.validator = train, val, validator
        return other

    def read(self, needs: Needs) -> Dataset:
        """Read the data, with the tables and features that `needs` asks for."""
        dataset = Dataset(self.settings, needs)
        self.evaluation.monitor_for(dataset.feedback)  # a wrong one is refused before training
        return dataset

    def split(self, dataset: Dataset, seed: int = 0, always_validate: bool = False) -> Split | None:
        """Split the data.

        Args:
            dataset: The data, from `read`.
            seed: Used unless `data.seed` is set.
            always_validate: Whether to hold out a validation part even with `split=none`, and no test part.

        Returns:
            The parts, or None if there is nothing to validate on.
        """
        return holdout.split(dataset, seed if self.settings.seed is None else self.settings.seed, always_validate)

    @property
    def model(self) -> Consumer:
        assert self.trainer is not None
        return cast(Consumer, self.trainer.lightning_module)

    def setup(self, stage: str) -> None:
        needs = self.model.needs()
        if self.dataset and needs.feedback != self.dataset.feedback:
            raise InputError(
                f"This datamodule has read its values as {self.dataset.feedback}. Make another for {needs.feedback}."
            )
        if self.train is None:
            self.dataset = dataset = self.read(needs)
            self.source = Source.of(dataset)
            split = self.split(dataset)
            self.train = holdout.trainable(split.train if split else dataset.everything(), dataset)
            self.val, self.test = (split.val, split.test) if split else (None, None)
            if dataset.test:
                self.test = holdout.test_file(dataset, dataset.everything())

    def prepare_for(self, model: Consumer) -> None:
        """Make the batches and the validation on the device that holds the model's rows."""
        self.train_loader = self.loader(model.data, **model.loader_options())
        if self.val and (self.validator is None or self.dataset):  # a user's datamodule may serve several models
            device = model.data.values.device
            self.validator = evaluator_for(self.val, model.data, model.feedback, device, self.evaluation, final=False)

    def train_dataloader(self) -> Epoch:
        trainer, loader = self.trainer, self.train_loader
        assert trainer is not None and loader is not None
        seed = trainer.strategy.broadcast(torch.initial_seed() if self.order_seed is None else self.order_seed)

        def batches() -> Iterator:
            yield from loader.batches(trainer.current_epoch, seed, trainer.global_rank, trainer.world_size)

        return Epoch(batches, len(loader))

    def val_dataloader(self) -> Epoch:
        return Epoch.of(self.validator) if self.validator else Epoch.of()

    def test_dataloader(self) -> Epoch:
        if self.test is None:
            raise InputError("There are no rows to test on. Give a split, a test_path, or more rows.")
        return Epoch.of(self.test)

    def predict_dataloader(self) -> Epoch:
        """Every user with rows, as dense numbers."""
        return Epoch.of(*self.model.data.seen.counts.nonzero().squeeze(1).int().split(USERS_PER_PREDICTION))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # it is made on the device
