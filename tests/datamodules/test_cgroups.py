import math

import pytest
import torch

from penchant.datamodules.data import cgroups, limits
from penchant.training.global_state import thread_limit

MIB = 2**20


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Lays out the files that Linux would show a process, with the given tree mounted from `root`."""

    def lay_out(membership, mount, files, root="/"):
        mounts = f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 {root} {tmp_path}/groups rw shared:4 - {mount}\n"
        files = {f"groups/{name}": text for name, text in files.items()} | {"cgroup": membership, "mountinfo": mounts}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}".strip() + "\n")
        monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
        cgroups.cpu_quota.cache_clear()

    yield lay_out
    cgroups.cpu_quota.cache_clear()


def test_a_parent_group_limits_memory_and_cached_files_count_as_free(container):
    job = {"max": 100 * MIB, "current": 90 * MIB, "stat": f"anon 1\nactive_file {5 * MIB}\ninactive_file {15 * MIB}"}
    step = {"max": "max", "current": MIB, "stat": "anon 1"}
    files = {f"job/memory.{name}": text for name, text in job.items()}
    container("0::/job/step", "cgroup2 cgroup2 rw", files | {f"job/step/memory.{n}": text for n, text in step.items()})
    assert limits.free_memory() == 30 * MIB


@pytest.mark.parametrize(("above", "left"), [(2**63, 70), (60 * MIB, 30)])
def test_version_1_limits_memory_inside_a_container_that_sees_only_its_own_groups(container, above, left):
    statistics = f"inactive_file 0\ntotal_inactive_file {10 * MIB}\nhierarchical_memory_limit {above}"
    files = {"limit_in_bytes": 100 * MIB, "usage_in_bytes": 40 * MIB, "stat": statistics}
    files = {f"inner/memory.{name}": text for name, text in files.items()}
    container("4:memory:/docker/a1/inner\n1:cpu:/\n0::/", "cgroup cgroup rw,memory", files, root="/docker/a1")
    assert limits.free_memory() == left * MIB


@pytest.mark.parametrize(
    ("membership", "mount", "files"),
    [
        ("0::/pod/app", "cgroup2 cgroup2 rw", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "max 100000"}),
        (
            "2:cpu,cpuacct:/pod",
            "cgroup cgroup rw,cpu,cpuacct",
            {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 10, "pod/cpu.cfs_quota_us": 25, "pod/cpu.cfs_period_us": 10},
        ),
    ],
)
def test_the_default_thread_count_follows_a_quota_for_the_length_of_a_call(container, membership, mount, files):
    container(membership, mount, files)
    for host, asked, used in ((8, None, 3), (2, None, 2), (8, 6, 6)):
        with thread_limit(host):
            with thread_limit(asked):
                assert torch.get_num_threads() == used
            assert torch.get_num_threads() == host


def test_a_system_without_control_groups_has_no_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    assert cgroups.memory_left() == cgroups.cpu_quota.__wrapped__() == math.inf
