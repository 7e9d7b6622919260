"""Lengths of time as users write them, such as 7d or 12h."""

import re

DAY = 86_400
UNITS = {"s": 1, "min": 60, "h": 3600, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}


def seconds_in(duration: str) -> float:
    found = re.fullmatch(rf"(\d+\.?\d*|\.\d+) ?({'|'.join(UNITS)})", duration.strip().lower())
    if not found or not float(found[1]):
        raise ValueError(f"a duration is a number and one of {', '.join(UNITS)}, as in 7d")
    return float(found[1]) * UNITS[found[2]]
