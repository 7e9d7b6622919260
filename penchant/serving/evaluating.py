"""`evaluate`: the test metrics on new rows, for the plain model or under business rules."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from penchant.datamodules.data.dataset import renumber
from penchant.datamodules.data.holdout import hold_out
from penchant.datamodules.data.ids import Ids
from penchant.datamodules.reading.queries import read_more
from penchant.errors import InputError
from penchant.evaluation.held_out import NOTHING_TO_TEST, evaluator_for
from penchant.evaluation.settings import EvalSettings
from penchant.models.base.measuring import all_metrics
from penchant.serving.lists import Lister
from penchant.serving.rules import read_rules
from penchant.serving.served import ServedModel
from penchant.training.global_state import thread_limit

# These rank the whole catalogue by score, so rules about lists cannot change them.
WHOLE_CATALOGUE_METRICS = "auc", "percentile_rank", "pairwise_accuracy"
UNRULED_SEGMENTS = "new_items/", "new_users/"  # these are measured on other lists


class RuledRanker:
    """The model's ranker, except that its lists are the ones that `recommend` gives under the rules."""

    def __init__(self, served: ServedModel, users: Ids, rule_arguments: dict[str, Any]) -> None:
        self.ranker, self.ids = served.module.ranker, users
        self.lister = Lister(served.scorer, read_rules(served, **rule_arguments), served.excludes_seen(None), bulk=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ranker, name)

    def top_k(self, users: Tensor, k: int, *_: Any) -> tuple[Tensor, ...]:
        numbers = users.numpy(force=True)
        trained = np.where(numbers < len(self.lister.scorer.users), numbers, -1)
        lists = self.lister.lists(trained, self.ids.values.take(numbers), k)
        return tuple(torch.from_numpy(part).to(users.device) for part in lists)


def evaluate(served: ServedModel, rows: Any, **rule_arguments: Any) -> dict[str, float]:
    model, reading, shape = served.contents.model, served.reading, (len(served.users), len(served.items))
    given = {name: value for name, value in rule_arguments.items() if value is not None}
    if given and model.feedback != "implicit":
        raise InputError(f"{min(given)}= shapes lists, but this model is measured on the ratings that it predicts.")
    with thread_limit(served.threads):
        read = read_more(rows, reading, model.feedback, shape=shape)
        numbered, users, items = renumber(read, served.users, served.items)
        held_out = hold_out(numbered, model.data, (len(users), len(items)), reading, model.feedback)
        settings = EvalSettings.of(**served.metrics.get("eval", {}))
        evaluator = evaluator_for(held_out, model.data, model.feedback, model.device, settings, final=True)
        if evaluator is None:
            raise InputError(f"There is nothing to evaluate: {NOTHING_TO_TEST}.")
        has_forgotten_items = model.feedback == "implicit" and served.items.values.null_count
        ranker: Any = RuledRanker(served, users, given) if given or has_forgotten_items else served.module.ranker
        results = all_metrics(evaluator, model, held_out, settings, ranker)
    left_out = (*WHOLE_CATALOGUE_METRICS, *UNRULED_SEGMENTS) if given else ()
    return {name: value for name, value in results.items() if not name.startswith(left_out)}
