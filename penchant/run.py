"""One trial of `penchant train`, from a composed config to a finished run folder."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from penchant.account import describe_data
from penchant.datamodules import holdout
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
    except (KeyboardInterrupt, Interrupted):
        log.info(advice)
        raise
    except RankLost as error:
        raise RankLost(f"{error} {advice}") from None
    except OSError as error:  # such as TensorBoard's, on a full disk
        raise InputError(f"{out} cannot be written: {error.strerror or error}. {advice}") from None


def run(name: str, config: dict[str, Any]) -> dict[str, Any]:
    """Returns the metrics."""
    recipe = Recipe.from_config(name, config)
    folder = RunFolder(recipe, config)
    with thread_limit(recipe.run.threads), resumable(folder.path), ranks_for(recipe):
        dataset = recipe.dataset()
        split = holdout.split(dataset, recipe.run.seed)
        describe_data(dataset, split)
        folder.begin(dataset.fingerprint())
        recommender = train(recipe, dataset, split, folder.watch)
        folder.finish(recommender)
    with thread_limit(recipe.run.threads):
        show_results(recommender, folder.path)
    return recommender.metrics
