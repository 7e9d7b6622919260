"""Shortens the start and the end of a command. None of it touches a program that imports Penchant."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def slow_imports() -> Iterator[None]:
    """Pause garbage collection during imports. They make a million lasting objects, and this saves a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton reports them as leaks


class _Exit:
    status = 1

    @classmethod
    def at_once(cls) -> None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except OSError as error:
                cls.status = cls.status or 1
                if not isinstance(error, BrokenPipeError):
                    os.write(2, f"Error: the output cannot be written: {error.strerror}.\n".encode())
        os._exit(cls.status)


def run_and_exit(main: Callable[[], None]) -> None:
    """Run a command, and exit once its threads and exit handlers are done. Tearing down torch would take 0.5 s."""
    # Idle threads sleep, where by default they spin. The libraries read these settings as they load.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    atexit.register(_Exit.at_once)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal that is not UTF-8 cannot show every title
    try:
        main()
        _Exit.status = 0
    except SystemExit as stop:
        _Exit.status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise


def exit_as_usual() -> None:
    """Turn off the quick exit, for a user's own code, which may count on Python to close its files."""
    atexit.unregister(_Exit.at_once)
