"""Where a model is right and wrong: accuracy by user activity and item popularity, and calibration."""

from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

CALIBRATION_BINS = 10


class Outcomes(NamedTuple):
    """A prediction and its outcome for each held-out row. For a ranking, `predicted` is whether the item was listed."""

    users: Tensor
    items: Tensor
    predicted: Tensor
    actual: Tensor | None = None


def breakdown(outcomes: Outcomes, user_counts: Tensor, item_counts: Tensor) -> dict[str, dict[str, Any]]:
    """Curves as JSON, each with `x`, `y` and their labels. Counts of training rows are grouped by powers of two."""
    predicted = pd.Series(outcomes.predicted.double().cpu().numpy())
    actual = None if outcomes.actual is None else pd.Series(outcomes.actual.double().cpu().numpy())
    curves = {}
    sides = {"user activity": (outcomes.users, user_counts), "item popularity": (outcomes.items, item_counts)}
    for name, (ids, counts) in sides.items():
        rows = torch.where(ids < len(counts), counts[ids.clamp(max=len(counts) - 1)], 0)
        groups = (2 ** rows.log2().floor()).cpu().numpy()
        if actual is None:
            measure, means = "share of held-out positives in the longest list", predicted.groupby(groups).mean()
        else:
            measure, means = "RMSE", ((predicted - actual) ** 2).groupby(groups).mean() ** 0.5
        curves[name] = _curve(f"{name} (training rows, at least)", means.index, measure, means)
        curves[name]["rows"] = predicted.groupby(groups).size().tolist()
    if actual is not None:
        tenths = predicted.rank(method="first") * CALIBRATION_BINS // (len(predicted) + 1)
        curves["calibration"] = _curve(
            "mean prediction", predicted.groupby(tenths).mean(), "mean outcome", actual.groupby(tenths).mean()
        )
    return curves


def _curve(x_label: str, x: Any, y_label: str, y: Any) -> dict[str, Any]:
    return {
        "x_label": x_label,
        "y_label": y_label,
        "x": [round(each, 5) for each in x],
        "y": [round(each, 5) for each in y],
    }
