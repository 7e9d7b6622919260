"""What comes before training: threads, ranks, and advice for a run that is cut short."""

import errno
import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from penchant.errors import InputError, Interrupted, RankLost
from penchant.training.config import RunConfig
from penchant.training.distributed import ranks_for
from penchant.training.global_state import as_first_rank, stoppable, thread_limit

DISK_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG

log = logging.getLogger(__name__)


@contextmanager
def resumable(out: Path) -> Iterator[None]:
    """If the run is interrupted, loses a rank or cannot write to `out`, tell the user how to resume it."""
    advice = f"To go on, run the same command with {shlex.quote(f'out={out}')} resume=true"
    try:
        with stoppable():
            yield
    except KeyboardInterrupt, Interrupted:
        log.info(advice)
        raise
    except RankLost as error:
        raise RankLost(f"{error} {advice}") from None
    except OSError as error:
        if error.errno not in DISK_FULL and not Path(str(error.filename)).is_relative_to(out):
            raise  # it may be from a user's own model
        raise InputError(f"{out} cannot be written: {error.strerror or error}. {advice}") from None


@contextmanager
def prepared(config: RunConfig, out: Path) -> Iterator[None]:
    """Set up the threads, ranks and signal handling for a run. `out` is the folder that the user named."""
    with thread_limit(config.run.threads), as_first_rank(), resumable(out), ranks_for(config):
        yield
