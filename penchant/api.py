"""`penchant.fit` and `penchant.load`."""

import logging
import os
from typing import Any

from penchant.errors import InputError
from penchant.serving.recommender import Recommender
from penchant.storage.stored import Stored
lazy from penchant.kernels.thread_pools import sleeping_threads
lazy from penchant.models import Model
lazy from penchant.training.config import RunConfig
lazy from penchant.training.global_state import thread_limit
lazy from penchant.training.pipeline import read, train
lazy from penchant.training.testing import baseline_comparison

RUN_KEYWORDS = "epochs", "seed", "threads", "deterministic", "refit"

log = logging.getLogger(__name__)


def fit(model: str | type[Model], data: Any = None, *, device: str | None = None, **settings: Any) -> Recommender:
    """Train a model. It writes no files.

    Args:
        model: The name of a config in conf/model, or a subclass of `penchant.Model`.
        data: A path, a DataFrame or a scipy users × items matrix. None is the generated demo data.
        device: "cpu" or "cuda". By default it is a GPU if there is one.
        settings: The `model.*` and `data.*` settings, the `eval.*` ones as `eval={...}`, and `epochs`, `seed`,
            `threads`, `deterministic` and `refit`. With `epochs` it trains that many on all rows. Without, it stops
            on validation, tests, and then refits on all rows.

    Returns:
        The trained model. Its `metrics` has the results.
    """
    if "out" in settings:
        raise InputError("fit writes no files, and so has no out. Call save(path) on what it returns.")
    run = {key: settings.pop(key) for key in RUN_KEYWORDS if key in settings}
    trainer = {} if device is None else {"accelerator": str(device)}
    config = RunConfig.from_keywords(model, {"path": data, **settings}, trainer=trainer, **run)
    with thread_limit(config.run.threads), sleeping_threads():
        recommender = train(config, *read(config, hold_out=config.run.epochs is None))
    if doubt := baseline_comparison(recommender.metrics):
        log.warning(doubt)
    return recommender


def load(path: str | os.PathLike, *, threads: int | None = None, device: str | None = None) -> Recommender:
    """Open a saved model. One whose score is an inner product is served without importing torch.

    Args:
        path: A model file, or the folder of a run.
        threads: The most threads that a verb may use.
        device: "cpu" (the default), "cuda", or "auto" for a GPU if there is one.
    """
    return Recommender(Stored.read(path), threads, device)
