"""The one exception that users see. Any layer may import this module."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in the user's data or settings. The message names the cause and the remedy."""


def suggest(typed: str, known: Iterable[str]) -> str:
    """The nearest known name, or else all of them."""
    known = sorted(known)
    close = get_close_matches(typed, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."
