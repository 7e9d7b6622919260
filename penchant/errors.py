"""The exceptions, and helpers for wording messages. Users need only catch `InputError`. Any layer may import this."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in the user's data or settings. The message names the cause and the remedy."""


class Diverged(InputError):
    """The settings made the loss or the weights blow up."""


class TooLarge(InputError):
    """The job would not fit in memory."""


class GPUFault(InputError):
    """The GPU cannot run the kernels, or its results differ from the CPU's. The argument says how."""

    def __str__(self) -> str:
        remedy = 'Use the CPU (trainer.accelerator=cpu, or device="cpu"), and report what `penchant doctor` prints.'
        return f"The GPU cannot be used: {self.args[0]}. {remedy}"


class RankLost(InputError):
    """Another process of a distributed job has gone."""


class Interrupted(BaseException):
    """A signal stopped the run. The argument is the signal's number."""


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name nearest to `typed`, or else lists them all."""
    known = sorted(known)
    close = get_close_matches(typed, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."


def printable(text: str) -> str:
    """Escape control characters as JSON does, so that a terminal does not obey those in an id or a title."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda c: f"\\u{ord(c[0]):04x}", text)


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"
