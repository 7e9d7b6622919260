"""Training an ensemble. The blender learns only from rows that the members were not trained on."""

import copy
import logging
import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from penchant.datamodules.data import holdout
from penchant.datamodules.data.dataset import Dataset
from penchant.datamodules.data.holdout import HeldOut
from penchant.datamodules.data.interactions import Interactions
from penchant.errors import InputError
from penchant.evaluation.bootstrap import intervals
from penchant.evaluation.evaluator import Evaluator
from penchant.evaluation.held_out import evaluator_for
from penchant.evaluation.monitors import higher_is_better
from penchant.models import Ensemble, Model
from penchant.models.base.measuring import scorer_for
from penchant.models.ensemble.blender import Blender, BlendRows, CrossFitted
from penchant.training import testing
from penchant.training.blend_rows import NEGATIVES_KEPT, blend_rows_of, joined
from penchant.training.config import RunConfig
from penchant.training.fitting import Watcher
from penchant.training.learner import Learner

BLENDS = {"linear": "linear", "trees": "trees", "meta": "trees with meta-features", "network": "network"}
FEW_RATINGS, USUAL_FOLDS = 30_000, 5  # with fewer validation ratings, the blender also learns from folds
FEW_PAIRS = 60_000  # with fewer validation pairs, the blender learns from two earlier periods, and not one
LINE_SHARE = 1 / 3  # the linear blend's weight beside the trees, which overfit the few periods that they see

log = logging.getLogger(__name__)


def _usual_members(settings: Ensemble.Settings, dataset: Dataset) -> list[str | dict[str, Any]]:
    if dataset.feedback != "implicit":
        return settings.usual_members[dataset.feedback]
    is_timed = dataset.rows.times is not None and dataset.split_method != "random"
    members = settings.usual_members[("dated" if dataset.calendar else "ordered") if is_timed else "implicit"]
    return [*members, *["repeat"] * bool(dataset.settings.repeats)]


class Blending(Learner):
    """The steps of a run for an ensemble: a `Learner` for each member, and then the blender."""

    def __init__(self, run_config: RunConfig, dataset: Dataset, watch: Watcher) -> None:
        super().__init__(run_config, watch)
        assert isinstance(run_config.model, Ensemble)
        given = run_config.model.settings
        self.dataset, self.feedback = dataset, dataset.feedback
        self.by_period = dataset.split_method == "time" and self.feedback == "implicit"
        configs = given.members or _usual_members(given, dataset)
        self.settings = given.model_copy(update={"feedback": self.feedback, "members": configs})
        self.members = {
            f"{position + 1} {member.name}": Learner(member, watch)
            for position, member in enumerate(map(run_config.member, configs))
        }
        for member in self.members.values():
            if (learns := member.config.model.feedback) not in (self.feedback, self.feedback == "labels" and "ratings"):
                raise InputError(
                    f"model.members: {member.config.name} learns from {learns}, and the ensemble from {self.feedback}. "
                    "Choose members of one kind."
                )
        # Each kind costs several fits, and the network is known to gain only on rankings with no times.
        is_plain_ranking = self.feedback == "implicit" and dataset.rows.times is None
        self.kinds = [kind for kind in BLENDS if kind != "network" or is_plain_ranking or kind == given.blender]
        self.blenders: dict[str, Blender] = {}
        self.tested_rows: list[BlendRows] = []
        self.metrics: dict[str, dict[str, Any]] = {}

    def validate(
        self, data: Interactions, val: HeldOut, evaluator: Evaluator, stage: str
    ) -> tuple[Model, dict[str, float]]:
        """Fit the members and the blender.

        The blender learns from the validation rows, so the validation metrics come from blenders that did not.
        """
        members = {name: each.validate(data, val, evaluator, f"{stage} {name}") for name, each in self.members.items()}
        self.val = val
        self.metrics = {name: {"val": metrics} for name, (_, metrics) in members.items()}
        self.best_member = self._best(list(members), evaluator)
        ensemble = Ensemble.of([model for model, _ in members.values()], self.settings)
        others = list(self._blend_rows_of_folds(data, val, stage))
        self.rows = [*blend_rows_of(ensemble, val, self.config.run.seed), *others]
        # Users of one period share its best sellers, so folds of users would leak them. Earlier periods do not.
        out_of_fold = (
            [self._blenders(ensemble, joined(others))] if self.by_period and others else self._cross_fit(ensemble)
        )
        return ensemble, self._blend(ensemble, out_of_fold, val, evaluator)

    def _cross_fit(self, ensemble: Ensemble) -> list[dict[str, Blender]]:
        """For each fold of the users, blenders that learnt from the others."""
        rows = joined(self.rows)
        folds, crossed = 2 if len(rows.users) > 200_000 else 4, []
        for fold in range(folds):
            log.info(f"Blending {len(rows.users):,} held-out pairs: fold {fold + 1} of {folds}")
            crossed.append(self._blenders(ensemble, rows.where(rows.users % folds != fold)))
        return crossed

    def _blend(
        self, ensemble: Ensemble, out_of_fold: list[dict[str, Blender]], val: HeldOut, evaluator: Evaluator
    ) -> dict[str, float]:
        """Give the ensemble the kind of blender that validates best, and return that kind's metrics."""
        resamples = {}
        titles = {blend: BLENDS[blend] for blend in self.kinds}
        for blend, title in titles.items():
            ensemble.blender = CrossFitted([blenders[blend] for blenders in out_of_fold])
            self.metrics[title] = {"val": (metrics := testing.measured(evaluator, ensemble, val))}
            log.info(f"  {title}: val/{evaluator.monitor} {metrics[evaluator.monitor]:.4f}")
            resamples[title] = evaluator.resamples().get(evaluator.monitor, np.empty(0))
        best = self._best(list(titles.values()), evaluator)
        # The validated trees saw half the periods that the final ones will, so keep trees unless clearly worse.
        if self.by_period and intervals({"gain": resamples[best] - resamples[BLENDS["meta"]]}).get("gain_low", 1) <= 0:
            best = BLENDS["meta"]
        chosen: str = self.settings.blender or next(blend for blend, title in BLENDS.items() if title == best)
        log.info("Blending all of them")
        self.blenders = self._blenders(ensemble, joined(self.rows))
        self.settings = self.settings.model_copy(update={"blender": chosen})
        ensemble.settings = ensemble.settings.model_copy(update={"blender": chosen})
        ensemble.blender = self.blenders[chosen]
        return self.metrics[BLENDS[chosen]]["val"]

    def _best(self, names: list[str], evaluator: Evaluator) -> str:
        return (max if higher_is_better(evaluator.monitor) else min)(
            names, key=lambda name: self.metrics[name]["val"][evaluator.monitor]
        )

    def _ensemble_on(self, data: Interactions, stage: str) -> Ensemble:
        return Ensemble.of([each.fit(data, f"{stage} {name}") for name, each in self.members.items()], self.settings)

    def _blend_rows_of_folds(self, data: Interactions, val: HeldOut, stage: str) -> Iterator[BlendRows]:
        """Extra rows from folds or earlier periods of the training part, since trees need many rows.

        Random folds are used only if the validation part was random too, so that they resemble it.
        """
        folds = self.settings.blend_folds
        if self.by_period:
            periods = (2 if len(val.rows) < FEW_PAIRS else 1) if folds is None else folds
            for period, held_out in enumerate(holdout.earlier_periods(self.dataset, data, val, periods)):
                ensemble = self._ensemble_on(held_out.known, f"{stage} period {period}")
                yield from blend_rows_of(ensemble, held_out, self.config.run.seed)
            return
        if folds is None:
            is_random = self.dataset.split_method in ("random", "none") and self.dataset.val_rows is None
            folds = USUAL_FOLDS * (self.feedback != "implicit" and is_random and len(val.rows) < FEW_RATINGS)
        for fold, (rest, held_out) in enumerate(holdout.folds_of(data, folds * (folds > 1), self.config.run.seed)):
            ensemble = self._ensemble_on(rest, f"{stage} fold {fold}")
            yield from blend_rows_of(ensemble, held_out, self.config.run.seed)

    def _blenders(self, ensemble: Ensemble, blend_rows: BlendRows, kinds: Collection[str] = ()) -> dict[str, Blender]:
        columns, is_binary, kinds = ensemble.member_columns, self.feedback != "ratings", kinds or self.kinds
        if len(blend_rows.targets.unique()) < 2:
            return dict.fromkeys(kinds, ensemble.averaging_blender())
        line = Blender().fit_line(blend_rows, columns, is_binary)
        blenders = {"linear": line} | {
            blend: copy.deepcopy(line).fit_trees(blend_rows, count, is_binary, ensemble.settings, self.config.run.seed)
            for blend, count in (("trees", columns), ("meta", blend_rows.inputs.shape[1]))
            if blend in kinds
        }
        if "network" in kinds:
            blenders["network"] = copy.deepcopy(line).fit_network(blend_rows, is_binary, self.config.run.seed)
        for blender in blenders.values() if ensemble.has_time_features else ():
            blender.shrink_to_line(LINE_SHARE * self.by_period)
            blender.mix[1] += math.log(NEGATIVES_KEPT)  # corrects the probabilities for the sampled negatives
        return {blend: blender.to(ensemble.device) for blend, blender in blenders.items()}

    def fit(self, data: Interactions, stage: str) -> Model:
        if not self.blenders and (
            split := self.config.datamodule.split(self.dataset, self.config.run.seed, always_validate=True)
        ):
            evaluator = evaluator_for(
                split.val, split.train, self.feedback, self.config.device, self.config.evaluation, final=False
            )
            if evaluator is not None:
                self.validate(split.train, split.val, evaluator, stage)
                stage = "refit"
        ensemble = self._ensemble_on(data, stage)
        if self.tested_rows and self.blenders:  # a refit is on every row, and so is its blender
            rows = joined([*self.rows, *self.tested_rows])
            self.blenders |= self._blenders(ensemble, rows, [str(self.settings.blender)])
        if not self.blenders:
            log.warning("There are too few rows to fit a blender on, so the members are averaged.")
        ensemble.blender = self.blenders[str(self.settings.blender)] if self.blenders else ensemble.averaging_blender()
        return ensemble

    def updated(self, model: Any, rows: Interactions) -> Model:
        ensemble = self._ensemble_on(rows, "train period")
        ensemble.blender = model.blender
        return ensemble

    def with_history(self, model: Model, rows: Interactions) -> Model:
        if (later := super().with_history(model, rows)) is not model:
            later.initialize()  # recomputes the meta-features
        return later

    def test(self, model: Any, held_out: HeldOut) -> dict[str, Any]:
        if self.by_period and self.config.run.refit and not self.dataset.test:
            self.tested_rows = list(blend_rows_of(model, held_out, self.config.run.seed))
        log.info("Testing each blend")
        results, chosen = super().test(model, held_out), model.blender
        evaluator = evaluator_for(held_out, model.data, self.feedback, model.device, self.config.evaluation, final=True)
        if evaluator is not None and self.blenders:
            best = model.listed[list(self.members).index(self.best_member)]
            self.metrics[self.best_member]["test"] = evaluator.measure(scorer_for(best, held_out))
            for blend, blender in self.blenders.items():
                model.blender = blender
                metrics = results["test"] if blender is chosen else evaluator.measure(scorer_for(model, held_out))
                self.metrics[BLENDS[blend]]["test"] = metrics
            model.blender = chosen
        return results

    def summary(self) -> dict[str, Any]:
        epochs = {name: member.epochs for name, member in self.members.items()}
        return {"epochs": max(filter(None, epochs.values()), default=0), "member_epochs": epochs} | (
            {"blends": self.metrics} if self.metrics else {}
        )
