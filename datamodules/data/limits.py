"""How large a job may be. One that cannot fit is refused before it starts, with the size that it needs."""

import psutil

from penchant.datamodules.data import cgroups
from penchant.errors import InputError, TooLarge

MAX_IDS = 200_000_000  # users, and items
MAX_ROWS = 2**31 - 1  # kernels number rows in 32 bits
MAX_ID_LENGTH = 4096
MAX_LIST = 10_000_000
READING_BYTES = 24  # for each row at least: two ids and a value, as read and as sorted


def free_memory() -> float:
    """The bytes that this process can still allocate, on the machine and within any container."""
    return min(psutil.virtual_memory().available, cgroups.memory_left())


def require_memory(needed: float, job: str, remedy: str, free: float | None = None) -> None:
    if needed < 2**26:  # measuring free memory would take longer than so small a job
        return
    free = free_memory() if free is None else free
    if needed > free:
        raise TooLarge(f"{job} needs about {needed / 2**30:,.1f} GiB, but {free / 2**30:,.1f} GiB are free. {remedy}")


def require_count(count: int, limit: int, things: str, label: str, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{label} has {count:,} {things}, which is past the limit of {limit:,}. {remedy}")


def require_room_for_rows(rows: float, label: str) -> None:
    remedy = "Use fewer rows, or a larger machine."
    require_memory(rows * READING_BYTES, f"Reading about {rows:,.0f} rows from {label}", remedy)
    require_count(int(rows), MAX_ROWS, "rows", label, remedy)
