"""What comes before training: threads, ranks and the data."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from penchant.datamodules.data import holdout
from penchant.datamodules.data.dataset import Dataset
from penchant.errors import InputError, Interrupted, RankLost
from penchant.training.config import RunConfig
from penchant.training.data_summary import describe_data
from penchant.training.distributed import ranks_for
from penchant.training.global_state import stoppable, thread_limit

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
def prepared(run_config: RunConfig, out: Path) -> Iterator[tuple[Dataset, holdout.Split | None]]:
    """The data, read and accounted for, with the threads and ranks to train on it."""
    with thread_limit(run_config.run.threads), resumable(out), ranks_for(run_config):
        dataset = run_config.dataset()
        split = holdout.split(dataset, run_config.run.seed)
        describe_data(dataset, split)
        yield dataset, split
