"""`penchant.fit` and `penchant.load`."""

import logging
import os
from typing import Any

from penchant.errors import InputError
from penchant.kernels.thread_pools import sleeping_threads
from penchant.models import Model
from penchant.serving.recommender import Recommender
from penchant.storage import model_file
from penchant.training.config import RunConfig
from penchant.training.devices import choose_device
from penchant.training.global_state import thread_limit
from penchant.training.pipeline import read, train
from penchant.training.testing import baseline_comparison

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
    """Open a model file, or the one in a run folder. It serves on a GPU if there is one, unless `device="cpu"`."""
    contents = model_file.read(path)
    contents.model.place(choose_device(device))
    return Recommender(contents, threads)
