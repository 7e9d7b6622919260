import importlib
import sys

import numba
import numpy as np
import pytest

from penchant.kernels.cpu import jit


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would. It multiplies by a constant that is in another file."""
    (tmp_path / "scaling.py").write_text("from scale import SCALE\ndef scaled(x):\n    return SCALE * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def load(scale=2):
        (tmp_path / "scale.py").write_text(f"SCALE = {scale}\n")
        importlib.invalidate_caches()
        for name in ("scale", "scaling"):
            sys.modules.pop(name, None)
        return jit.kernel(importlib.import_module("scaling").scaled)

    return load


def test_a_kernel_is_compiled_once_and_again_when_any_source_changes(load, monkeypatch):
    assert load()(5) == (cached := load())(5) == 10
    assert cached.stats.cache_hits and not cached.stats.cache_misses
    monkeypatch.setattr(jit, "SOURCE_HASH", "after an upgrade")
    assert load(scale=3)(5) == 15


def test_the_hash_covers_every_file_that_kernels_take_code_or_constants_from():
    lines = [line.split() for path in jit.SOURCES for line in path.read_text().splitlines()]
    imported = {words[1] for words in lines if words[:1] == ["from"] and words[1].startswith("penchant")}
    hashed = {f"penchant.kernels.{'cpu.' * (path.parent.name == 'cpu')}{path.stem}" for path in jit.SOURCES}
    used_from_python_only = {"penchant.kernels.cpu", "penchant.kernels.memory", "penchant.kernels.sparse"}
    assert imported - hashed <= used_from_python_only


def test_processes_that_compile_different_signatures_share_no_file(load, tmp_path):
    """Each finds an empty cache, as when both start at once."""
    written = []
    for argument in (5, np.float32(5)):
        assert load()(argument) == 10
        written.append(set((tmp_path / "__pycache__").iterdir()))
        for path in written[-1]:
            path.unlink()
    assert all(written) and not written[0] & written[1]


def test_a_kernel_runs_where_no_cache_folder_can_be_made(load, tmp_path, monkeypatch):
    """Files stand in the way of the folders, since permissions do not bind root."""
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    assert (scaled := load())(5) == 10
    assert scaled.stats.cache_path is None


def test_a_kernel_runs_when_its_code_cannot_be_saved(load, tmp_path):
    load()(5)
    [code] = (tmp_path / "__pycache__").glob("*.nbc")
    code.unlink()
    code.mkdir()
    assert load()(5) == 10
