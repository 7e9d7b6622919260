"""Rows that are spilled to files, against the same rows in memory."""

import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import penchant
from penchant.datamodules.data import columns, spill
from penchant.datamodules.data.demo import play_log
from penchant.storage.tensor_file import write_arrays

LOG = play_log(users=200, items=130, plays=5000)
LOG = LOG.assign(rating=1 + LOG.index % 5)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(spill, "PIECE", 40)  # fewer than some users have


@pytest.mark.parametrize("count", [1, 7, 100])
def test_passes_in_pieces_agree_with_numpy(small_pieces, count):
    values = np.random.default_rng(0).random(1001)
    column = columns.spilled(torch.from_numpy(values).split(300))
    assert columns.largest(column, count).tolist() == sorted(values, reverse=True)[:count]
    assert columns.sample(column, count).tolist() == values[:: 1001 // count + 1].tolist()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mf", {}),
        ("ials", {}),
        ("ials", {"half_life": 20, "trend": 0.5, "trend_weight": 1}),
        ("bpr", {"half_life": 20, "min_value": 3}),
    ],
)
def test_a_model_file_is_the_same_from_spilled_rows(small_pieces, tmp_path, name, settings):
    recommender = penchant.fit(name, LOG, epochs=1, factors=4, device="cpu", **settings)
    recommender.save(tmp_path / "held")
    contents = recommender._served.contents
    rows = contents.model.data.spilled()
    assert sum(map(len, blocks := list(rows.in_blocks()))) == len(rows) and len(blocks) > 10
    contents.model.place(torch.device("cpu"), rows)
    penchant.Recommender(contents).save(tmp_path / "spilled")
    ours, theirs = (penchant.load(tmp_path / file)._served.stored for file in ("spilled", "held"))
    assert ours.about == theirs.about and ours.arrays.keys() == theirs.arrays.keys()
    for key, array in theirs.arrays.items():
        np.testing.assert_allclose(ours.arrays[key], array, rtol=1e-4, atol=1e-6, err_msg=key, strict=True)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the resident size of a mapping")
def test_writing_a_spilled_array_leaves_none_of_it_in_memory(tmp_path):
    def resident():
        mappings = psutil.Process().memory_maps(grouped=False)
        return next(each.rss for each in mappings if each.addr.startswith(f"{array.ctypes.data:x}-"))

    array = spill.spilled([np.ones(2**20)])
    assert array.sum() == len(array) and resident() == array.nbytes
    write_arrays(tmp_path / "file", {}, {"ones": array})
    assert resident() == 0 and array.sum() == len(array)


@pytest.mark.skipif(sys.platform != "linux", reason="it lists the files of mappings")
def test_a_spilled_array_has_no_name_and_its_file_goes_with_it(tmp_path, monkeypatch):
    def held_files():
        return [each for each in psutil.Process().memory_maps() if each.path.startswith(str(tmp_path))]

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    descriptors, view = psutil.Process().num_fds(), columns.spilled([torch.arange(9)])[3:]
    assert len(held_files()) == 1 and not list(tmp_path.iterdir()) and view[0] == 3
    del view
    assert not held_files() and psutil.Process().num_fds() <= descriptors


def test_a_temporary_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    with pytest.raises(penchant.InputError, match=r"missing.*Set TMPDIR"):
        spill.spilled([np.ones(3)])


@pytest.mark.skipif(sys.platform != "linux", reason="it writes to /dev/full")
@pytest.mark.parametrize("size", [3, 2**16])
def test_a_full_temporary_folder_is_reported(monkeypatch, size):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda dir: Path("/dev/full").open("r+b"))  # noqa: SIM115
    with pytest.raises(penchant.InputError, match=r"No space left.*Set TMPDIR"):
        spill.spilled([np.ones(size)])
