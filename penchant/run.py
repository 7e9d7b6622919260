"""One trial of `penchant train`, from a composed config to a finished run folder."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from penchant.account import describe_data
from penchant.datamodules import holdout
from penchant.datamodules.dataset import Dataset
from penchant.distributed import ranks_for
from penchant.errors import InputError, Interrupted, RankLost
from penchant.recipe import Recipe
from penchant.report import show_results
from penchant.run_folder import RunFolder
from penchant.scoped import stoppable, thread_limit
from penchant.training import train

log = logging.getLogger(__name__)


@contextmanager
def resumable(out: Path) -> Iterator[None]:
    """However the work is cut short, say how to go on."""
    advice = f"To go on, run the same command with {shlex.quote(f'out={out}')} resume=true"
    try:
        with stoppable():
            yield
    except KeyboardInterrupt, Interrupted:
        log.info(advice)
        raise
    except RankLost as error:
        raise RankLost(f"{error} {advice}") from None
    except BrokenPipeError:
        raise
    except OSError as error:  # such as TensorBoard's, on a full disk
        raise InputError(f"{out} cannot be written: {error.strerror or error}. {advice}") from None


@contextmanager
def prepared(recipe: Recipe, out: Path) -> Iterator[tuple[Dataset, holdout.Split | None]]:
    """The data, read and accounted for, with the threads and ranks to train on it."""
    with thread_limit(recipe.run.threads), resumable(out), ranks_for(recipe):
        dataset = recipe.dataset()
        split = holdout.split(dataset, recipe.run.seed)
        describe_data(dataset, split)
        yield dataset, split


def run(name: str, config: dict[str, Any], out: Path) -> dict[str, Any]:
    """Returns the metrics. `out` is the user's, which in a sweep holds this run's folder."""
    recipe = Recipe.from_config(name, config)
    folder = RunFolder(recipe, config)
    with prepared(recipe, out) as (dataset, split):
        folder.begin(dataset.fingerprint())
        recommender = train(recipe, dataset, split, folder.watch)
        folder.finish(recommender)
        show_results(recommender, folder.path)
    return recommender.metrics
