"""The memory and CPU limits that Linux control groups put on this process, as Docker, Kubernetes and Slurm set them.

psutil and torch report the whole machine, even inside a container. A process is bound by its own group and by every
group above it. Versions 1 and 2 of cgroups keep the same numbers in different files.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

PROCESS = Path("/proc/self")
MEMORY_FILES = [  # the limit, the use, and the prefix of the statistics that include child groups
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]
CPU_FILES = [["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]]


def memory_left() -> float:
    """The bytes that can still be allocated under the tightest limit, or infinity if there is none."""
    left = math.inf
    for group in _groups("memory"):
        for limit_file, use_file, prefix in MEMORY_FILES:
            with suppress(OSError, ValueError):  # the other version's file, or a limit of "max"
                limit, used = (int((group / name).read_text()) for name in (limit_file, use_file))
                statistics = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                # Cached files count as used, but Linux drops them when a program needs the room.
                cached = sum(int(statistics.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                # Version 1 also reports the limits of groups that are above the container, and hidden from it.
                limit = min(limit, int(statistics.get("hierarchical_memory_limit", limit)))
                left = min(left, max(limit - used + cached, 0))
    return left


@cache
def cpu_quota() -> float:
    """The cores' worth of time that the tightest quota allows, such as 1.5, or infinity if there is none."""
    cores = math.inf
    for group in _groups("cpu"):
        for names in CPU_FILES:
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    cores = min(cores, quota / period)
    return cores


def _groups(controller: str) -> Iterator[Path]:
    """The folder of this process's group for a controller, and of each visible group above it."""
    try:
        memberships = [line.split(":", 2) for line in (PROCESS / "cgroup").read_text().splitlines()]
        mounts = [line.split() for line in (PROCESS / "mountinfo").read_text(errors="replace").splitlines()]
    except OSError:  # not Linux
        return
    paths = {name: Path(path) for _, names, path in memberships for name in names.split(",")}  # version 2's name is ""
    for _, _, _, root, folder, *_, kind, _, options in mounts:
        if kind == "cgroup2" or (kind == "cgroup" and controller in options.split(",")):
            path = paths.get("" if kind == "cgroup2" else controller, Path(root))
            inside = path.relative_to(root) if path.is_relative_to(root) else Path()
            yield from (folder / each for each in (inside, *inside.parents))
