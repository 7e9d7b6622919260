"""A linear blend, with boosted trees or a network on top of it, kept as plain tensors."""

from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from penchant import kernels
from penchant.conf.validation import Automatic
from penchant.datamodules.data.settings import Settings
from penchant.kernels.thread_pools import sleeping_threads
from penchant.models.ensemble.network import Network

LINEAR_ROWS = 500_000  # plenty for a few dozen weights


class TreeSettings(Settings):
    trees: Automatic[PositiveInt]
    depth: Annotated[int, Field(ge=1, le=12)]
    learning_rate: Automatic[PositiveFloat]


class BlendRows(NamedTuple):
    """Rows that no member trained on."""

    inputs: Tensor  # the members' columns, then the meta-features
    targets: Tensor
    users: Tensor

    def where(self, keep: Tensor | slice) -> BlendRows:
        return BlendRows(*(column[keep] for column in self))


class Blender(nn.Module):
    """z = carry·line + offset + Σ trees(inputs, line), where `line` is a linear blend of the members' columns.

    For ratings the trees correct the line. For a binary target z is a logit, and the line is one more input.
    A network takes the place of the trees, and always corrects the line.
    """

    weights: Tensor  # of the line, and last its intercept
    mix: Tensor  # carry and offset
    features: Tensor  # as `kernels.forest` takes them
    thresholds: Tensor
    leaves: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mix", torch.tensor([1.0, 0.0]))
        self.register_buffer("features", torch.empty(0, 1, dtype=torch.int32))
        for name, shape in {"weights": (0,), "thresholds": (0, 1), "leaves": (0, 1)}.items():
            self.register_buffer(name, torch.empty(shape))
        self.network = Network()

    def line(self, inputs: Tensor) -> Tensor:
        return (inputs[:, : len(self.weights) - 1] * self.weights[:-1]).sum(1) + self.weights[-1]

    def forward(self, inputs: Tensor, users: Tensor) -> Tensor:
        line = self.line(inputs)
        z = self.mix[0] * line + self.mix[1]
        if self.network.is_fitted:
            return z + self.network(inputs)
        if not len(self.leaves):
            return z
        rows, trees = torch.column_stack([line, inputs]), (self.features, self.thresholds, self.leaves)
        shapes = {part.shape for part in trees}
        if len(shapes) > 1 or not 0 <= self.features.min() <= self.features.max() < rows.shape[1]:
            raise ValueError("The trees are out of bounds.")  # the kernel does not check, and they may come from a file
        return z + kernels.forest(rows, *trees)

    def fit_line(self, blend_rows: BlendRows, columns: int, is_binary: bool) -> Self:
        """Fit the linear blend of the first `columns` inputs: logistic for a binary target, and otherwise ridge."""
        from sklearn.linear_model import LogisticRegression, Ridge  # slow to import, and serving does without

        inputs, targets, _ = blend_rows.where(slice(None, None, len(blend_rows.users) // LINEAR_ROWS + 1))
        deviations, means = torch.std_mean(inputs[:, :columns].double(), 0)
        deviations = deviations.where(deviations > 0, 1)
        # Ratings are fitted as a correction to the members' mean, so that few rows leave the blend near that.
        even = 0 if is_binary else 1 / columns
        targets = targets - even * inputs[:, :columns].sum(1)
        line = LogisticRegression(max_iter=300) if is_binary else Ridge(alpha=30)
        with sleeping_threads():
            line.fit(((inputs[:, :columns] - means) / deviations).numpy(), targets.numpy())
        weights = torch.from_numpy(line.coef_).flatten() / deviations
        self.weights = torch.cat(
            [weights + even, torch.tensor(line.intercept_, device="cpu").view(1) - weights @ means]
        ).float()
        return self

    def fit_trees(
        self, blend_rows: BlendRows, columns: int, is_binary: bool, settings: TreeSettings, seed: int
    ) -> Self:
        """Fit boosted trees on the first `columns` inputs. An eighth of the users is held out for early stopping."""
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        line = self.line(blend_rows.inputs)
        rows = torch.column_stack([line, blend_rows.inputs[:, :columns]]).numpy()
        targets = (blend_rows.targets if is_binary else blend_rows.targets - line).numpy()
        stops = (blend_rows.users.unique(return_inverse=True)[1] % 8 == 7).numpy()
        if min(stops.sum(), (~stops).sum()) < 20 or np.ptp(targets[stops]) * np.ptp(targets[~stops]) == 0:
            return self
        booster = (HistGradientBoostingClassifier if is_binary else HistGradientBoostingRegressor)(
            learning_rate=settings.learning_rate,
            max_iter=settings.trees,
            max_depth=settings.depth,
            max_leaf_nodes=None,
            min_samples_leaf=100,
            l2_regularization=30 if is_binary else 300,
            max_features=0.3,
            early_stopping=True,
            n_iter_no_change=20,
            random_state=seed % 2**32,
        )
        with sleeping_threads():
            booster.fit(rows[~stops], targets[~stops], X_val=rows[stops], y_val=targets[stops])
        return self.take_trees(booster, int(booster.validation_score_.argmax()), carry=not is_binary)

    def fit_network(self, blend_rows: BlendRows, is_binary: bool, seed: int) -> Self:
        """Fit a network on all the inputs."""
        inputs, targets, _ = blend_rows
        loss = binary_cross_entropy_with_logits if is_binary else mse_loss
        self.network.fit(inputs, self.line(inputs), targets, loss, seed)
        return self

    def shrink_to_line(self, share: float) -> None:
        """Replace that share of z by the line."""
        self.leaves, self.network.last = self.leaves * (1 - share), self.network.last * (1 - share)
        self.mix = self.mix.lerp(self.mix.new_tensor([1.0, 0.0]), share)

    def take_trees(self, booster: Any, count: int, carry: bool) -> Self:
        """Copy the first `count` trees. They are private to scikit-learn, so a test checks the predictions."""
        if count:
            trees = [_completed(tree.nodes, booster.max_depth) for [tree] in booster._predictors[:count]]
            self.features, self.thresholds, self.leaves = (
                torch.from_numpy(np.stack(part)) for part in zip(*trees, strict=True)
            )
            self.mix = self.mix.new_tensor([carry, booster._baseline_prediction.item()])
        return self


def _completed(nodes: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A tree with every leaf at full depth. A shallow leaf is repeated below itself."""
    levels = [np.zeros(1, np.int64)]
    for _ in range(depth):
        level = nodes[levels[-1]]
        levels.append(np.where(level["is_leaf"], levels[-1], [level["left"], level["right"]]).T.ravel())
    inner = nodes[np.concatenate([[0], *levels[:-1]])]
    thresholds = inner["num_threshold"].astype(np.float32)  # rounded down, so that no float32 changes sides
    thresholds = np.where(thresholds > inner["num_threshold"], np.nextafter(thresholds, -np.inf), thresholds)
    return inner["feature_idx"].astype(np.int32), thresholds, nodes["value"][levels[-1]].astype(np.float32)


class CrossFitted(nn.Module):
    """Scores each user by the blender that did not learn from their rows."""

    def __init__(self, blenders: list[Blender]) -> None:
        super().__init__()
        self.blenders = nn.ModuleList(blenders)

    def forward(self, inputs: Tensor, users: Tensor) -> Tensor:
        z = inputs.new_empty(len(inputs))
        for fold, blender in enumerate(self.blenders):
            theirs = users % len(self.blenders) == fold
            z[theirs] = blender(inputs[theirs], users[theirs])
        return z
