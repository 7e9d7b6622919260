"""Settings that act after training, such as `half_life`, picked one at a time on validation."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from penchant.datamodules.data.holdout import HeldOut
from penchant.evaluation.evaluator import Evaluator
from penchant.evaluation.monitors import higher_is_better
from penchant.models.base.measuring import scorer_for

if TYPE_CHECKING:
    from penchant.models.base.model import Model

MIN_GAIN = 0.003  # relative; for less, the earlier and simpler value stays


def pick_settings(model: Model, names: Collection[str], evaluator: Evaluator, val: HeldOut | None) -> dict[str, Any]:
    """Try values of each setting in turn, and leave the model with the best.

    Args:
        model: A trained model, whose `validation_choices` gives the values.
        names: The settings that may be picked.
        evaluator: Measures the model on `val`.
        val: The validation rows.

    Returns:
        The value of each setting that was tried, or None where no value helped.
    """
    sign, scores = 1 if higher_is_better(evaluator.monitor) else -1, {}

    def score(values: dict[str, Any]) -> float:
        if (key := str(values)) not in scores:
            model.change_settings(values)
            scores[key] = sign * evaluator.measure(scorer_for(model, val))[evaluator.monitor]
        return scores[key]

    choices = [(name, values) for name, values in model.validation_choices() if name in names]
    best: dict[str, Any] = dict.fromkeys(name for name, _ in choices)
    for name, values in choices:
        for value in values:
            if score(best | {name: value}) > (so_far := score(best)) + MIN_GAIN * abs(so_far):
                best[name] = value
    model.change_settings(best)
    return best
