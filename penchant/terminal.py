"""How every command behaves: notes on stderr, and a user's mistake as one message."""

import atexit
import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from penchant.errors import InputError


@contextmanager
def notes() -> Iterator[None]:
    log = logging.getLogger("penchant")
    before, log.handlers = log.handlers, [logging.StreamHandler()]
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.handlers = before


@contextmanager
def command() -> Iterator[None]:
    try:
        with notes():
            yield
    except InputError as error:
        sys.exit(f"Error: {error}")
    except MemoryError as error:
        sys.exit(f"Error: out of memory. {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


@contextmanager
def slow_imports() -> Iterator[None]:
    """Torch and Lightning make a million lasting objects. Not searching them for garbage saves a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton reports them as leaks
