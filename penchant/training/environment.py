"""What torchrun tells a process about its job. It imports no torch, so that a command can ask at once."""

import os


def world_size() -> int:
    """How many ranks torchrun has started."""
    return int(os.environ.get("WORLD_SIZE", 1))


def is_worker() -> bool:
    """Whether torchrun started this process as any rank but the first."""
    return world_size() > 1 and int(os.environ.get("RANK", 0)) > 0
