"""How every command behaves: notes on stderr, and a user's mistake as one message."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from penchant.cli.startup import slow_imports
from penchant.errors import InputError, Interrupted, printable
from penchant.training.environment import is_worker


class NoteHandler(logging.StreamHandler):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


@contextmanager
def notes() -> Iterator[None]:
    """Print Penchant's log messages to stderr."""
    log = logging.getLogger("penchant")
    before, log.handlers = log.handlers, [NoteHandler()]
    level = log.level
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.handlers = before
        log.setLevel(level)


@contextmanager
def command() -> Iterator[None]:
    """Run a command: log to stderr, and turn a user's mistake or an interruption into one line and an exit status."""
    try:
        with notes():
            yield
    except InputError as error:
        sys.exit(printable(f"Error: {error}"))
    except MemoryError as error:
        sys.exit(f"Error: out of memory. {error}")
    except (KeyboardInterrupt, Interrupted) as stop:
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + (stop.args[0] if isinstance(stop, Interrupted) else signal.SIGINT))


def serve_if_not_first() -> None:
    """torchrun starts the same command on every rank. All but the first only do what the first sends them."""
    if is_worker():
        with slow_imports():
            from penchant.training.launcher import serve
        serve()
        sys.exit()
