"""A dataset as training, validation and test parts that share no row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import xxhash
from torch import Tensor
from torch.nn.functional import pad

from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.interactions import Interactions
from penchant.datamodules.data.rows import Rows
from penchant.datamodules.data.settings import DataSettings, Feedback
from penchant.datamodules.data.splits import TEST, TRAIN, VAL, assign_parts, new_user_targets
from penchant.errors import InputError
from penchant.kernels import moved

MIN_HELD_OUT = 20  # with fewer rows to validate on, the best epoch would be noise


@dataclass(frozen=True)
class HeldOut:
    """Rows to measure a model on. Their ids may run past the model's."""

    rows: Interactions
    known: Interactions  # what came before them, and is left out of recommendations
    repeats: int  # pairs dropped because `known` has them
    by_fold_in: bool = False  # the users were not trained on, and are fitted to their rows in `known`
    among: Tensor | None = None  # a mask of the only items to rank, where whole items are held out

    def rows_per_user(self, trained_on: Interactions) -> Tensor:
        """How many rows the model knows of each user."""
        return (self.known if self.by_fold_in else trained_on).seen.counts

    def fingerprint(self, feedback: Feedback) -> str:
        """A hash of these pairs and the earlier ones. Two runs' metrics are comparable only if it is equal."""
        rows, known = moved((self.rows, self.known), "cpu")
        asked = rows.positives if feedback == "implicit" else rows.seen
        # The numbers of items with no earlier rows depend on whether the model reads an item table.
        is_known = pad(known.item_counts > 0, (0, rows.item_count - known.item_count))[asked.indices]
        pairs = asked.where(is_known)
        digest = xxhash.xxh3_64(f"{feedback} {known.repeats} {len(asked.indices)}".encode())
        for matrix in (pairs, known.seen):
            for column in (matrix.counts.nonzero(), matrix.indptr.unique_consecutive(), matrix.indices):
                digest.update(column.contiguous().numpy().data)
        if feedback != "implicit":
            digest.update(rows.values[is_known].numpy().data)
        return digest.hexdigest()


@dataclass(frozen=True)
class Split:
    method: str
    train: Interactions
    val: HeldOut
    test: HeldOut | None  # `data.test_path` is never here: it tests the refitted model


def split(dataset: Dataset, seed: int, always_validate: bool = False) -> Split | None:
    """Split a dataset by its `data.*` settings.

    Args:
        dataset: The rows.
        seed: For a random split.
        always_validate: Whether to hold out a validation part even with `split=none`, and no test part.

    Returns:
        The parts, or None if there is nothing to validate on.
    """
    settings, rows = dataset.settings, dataset.rows
    wanted = [part for part, path in ((VAL, settings.val_path), (TEST, settings.test_path)) if path is None]
    wanted = [part for part in wanted if part == VAL or not always_validate]
    method = dataset.split_method if wanted else "none"
    method = "random" if method == "none" and wanted and always_validate else method
    if method == "none" and dataset.val_rows is None:
        return None
    if method == "random" and settings.repeats:
        raise _cannot_tell_repeats(dataset)
    if method == "items" and dataset.feedback == "implicit" and dataset.metadata.sparse_features is None:
        raise InputError(
            "data.split=items ranks items that have no rows, so it needs their features. "
            "Set data.items, and use a model that learns from it, such as ials."
        )
    shares = dict.fromkeys(wanted, settings.holdout)
    fold = None if settings.fold is None else (settings.fold, settings.folds)
    parts = np.full(len(rows), TRAIN) if method == "none" else assign_parts(rows, method, shares, seed, fold)
    if not np.any(parts == TRAIN):
        raise InputError(f"data.holdout={settings.holdout} leaves no rows to train on. Choose a shorter period.")
    train = dataset.merge(rows[parts == TRAIN])
    context = dataset.shape, settings, dataset.feedback

    def new_users(theirs: Rows) -> HeldOut:
        targets = new_user_targets(theirs, seed) if len(theirs) else np.zeros(0, bool)
        return replace(hold_out(theirs[targets], dataset.merge(theirs[~targets]), *context), by_fold_in=True)

    def part(number: int, known: Interactions) -> HeldOut:
        held_out = hold_out(rows[parts == number], known, *context)
        return replace(held_out, among=held_out.rows.item_counts > 0) if method == "items" else held_out

    if dataset.val_rows is not None:
        val = hold_out(dataset.val_rows, train, *context)
    else:
        val = new_users(rows[parts == VAL]) if method == "users" else part(VAL, train)
        if len(val.rows.positives.indices if dataset.feedback == "implicit" else val.rows) < MIN_HELD_OUT:
            return None
    if not np.any(parts == TEST):
        return Split(method, train, val, None)
    if method == "users":
        return Split(method, train, val, new_users(rows[parts == TEST]))
    earlier = dataset.merge(dataset.with_validation(rows[parts != TEST]))
    return Split(method, train, val, part(TEST, earlier))


def _cannot_tell_repeats(dataset: Dataset) -> InputError:
    """Why the split is random, when predicting repeats needs the later rows held out."""
    if dataset.rows.times is None:
        cause = f"{dataset.label} has neither. Set data.columns.time"
    elif dataset.settings.split is not None or dataset.settings.fold is not None:
        cause = "a random split ignores them. Leave data.split and data.fold at null"
    else:
        cause = f"in {dataset.label} nearly all of each user's rows have one time. Use a column that orders them"
    return InputError(
        f"data.repeats needs times or an order, to tell a repeat from the first time, but {cause}, "
        "give data.val_path and data.test_path, or set data.split=none to train with no test."
    )


def test_file(dataset: Dataset, known: Interactions) -> HeldOut:
    assert dataset.test is not None
    rows, users, items = dataset.test
    return hold_out(rows, known, (len(users), len(items)), dataset.settings, dataset.feedback)


def hold_out(
    rows: Rows, known: Interactions, shape: tuple[int, int], settings: DataSettings, feedback: Feedback
) -> HeldOut:
    repeated = np.zeros(len(rows), bool) if settings.repeats else known.has(rows.users, rows.items)
    fresh = Interactions.from_rows(rows[~repeated], shape, settings.duplicate_rule(feedback), settings.min_value)
    return HeldOut(fresh, known, int(rows.opens_pair()[repeated].sum()))


def folds_of(data: Interactions, folds: int, seed: int) -> Iterator[tuple[Interactions, HeldOut]]:
    """For each fold, the rows outside it and the fold itself, held out."""
    rows, shape = data.rows(), (data.user_count, data.item_count)
    for fold in range(folds):
        held = assign_parts(rows, "random", {VAL: 0}, seed, (fold, folds)) == VAL
        rest, theirs = (Interactions.from_rows(rows[mask], shape, "last", data.min_value) for mask in (~held, held))
        yield rest.with_context_of(data), HeldOut(theirs, rest, 0)


def earlier_periods(dataset: Dataset, train: Interactions, val: HeldOut, count: int) -> Iterator[HeldOut]:
    """Periods at the end of the training part, as long as the validation's and the latest first.

    They stop before less than half of the training rows would be left.
    """
    assert val.rows.times is not None and train.times is not None
    rows = train.event_rows()
    assert rows.times is not None
    length = float(val.rows.times.max() - train.times.max())
    for period in range(count * (length > 0)):
        end = float(train.times.max()) - period * length
        earlier = rows.times <= end - length
        if earlier.mean() < 0.5:
            return
        theirs = rows[~earlier & (rows.times <= end)]
        yield hold_out(theirs, dataset.merge(rows[earlier]), dataset.shape, dataset.settings, dataset.feedback)


def trainable(data: Interactions, dataset: Dataset) -> Interactions:
    """The same rows, or an error if a ranking model could learn nothing from them."""
    if dataset.feedback == "implicit" and not len(data.positives.indices):
        bound = "above 0" if data.min_value is None else f"above 0 and at least data.min_value={data.min_value:g}"
        raise InputError(f"{dataset.label} has no positives to train on: no value is {bound}.")
    return data
