import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import penchant
from penchant.models import Model
from penchant.storage import tensor_file
from penchant.storage.model_file import from_stored
from penchant.storage.stored import VERSION, Stored

KEPT = Path(__file__).parent / "model_files"
SCORES = pd.read_csv(KEPT / "scores.csv")


@pytest.mark.parametrize("name", sorted(set(SCORES.file)))
def test_a_released_file_still_gives_its_scores(name):
    """These files are never written again: a new format version adds files of its own."""
    expected = SCORES[SCORES.file == name]
    np.testing.assert_allclose(
        penchant.load(KEPT / name).predict(expected[["user", "item", "time"]]).score, expected.score, atol=1e-4
    )


def test_every_kind_of_model_has_a_kept_file():
    built_in = {name for name, kind in Model.registry.items() if kind.__module__.startswith("penchant.")}
    assert {penchant.load(path).model.name for path in KEPT.glob("*.safetensors")} == built_in


def rewritten(tmp_path, change_tensors=dict, **changes):
    source = KEPT / "v1-ials.safetensors"
    with safe_open(source, "pt") as file:
        about = json.loads(file.metadata()["penchant"]) | changes
    save_file(change_tensors(load_file(source)), tmp_path / "changed", {"penchant": json.dumps(about)})
    return tmp_path / "changed"


def test_files_that_cannot_be_served_are_named(tmp_path):
    (tmp_path / "cut").write_bytes((KEPT / "v1-ials.safetensors").read_bytes()[:-9])
    save_file({"weight": torch.zeros(1)}, tmp_path / "foreign")
    torch.save({}, tmp_path / "pickle")
    for name in ("cut", "foreign", "pickle"):
        with pytest.raises(penchant.InputError, match="not a whole Penchant model file"):
            penchant.load(tmp_path / name)
    with pytest.raises(penchant.InputError, match="format version 99"):
        penchant.load(rewritten(tmp_path, version=99))
    with pytest.raises(penchant.InputError, match=r"model named os\.system"):
        penchant.load(rewritten(tmp_path, model="os.system"))
    with pytest.raises(penchant.InputError, match="out of bounds"):
        penchant.load(
            rewritten(tmp_path, lambda tensors: tensors | {"history.indices": tensors["history.indices"] + 999})
        )


def test_the_safetensors_library_reads_what_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(tensor_file, "PIECE_BYTES", 7)
    arrays = {kind: (7 * np.arange(15).reshape(5, 3)).astype(kind) for kind in ("?", "u1", "i2", "f4", "i8", "f8")}
    arrays |= {"scalar": np.array(1.5, np.float32), "empty": np.zeros((0, 4), np.float32)}
    tensor_file.write_arrays(tmp_path / "file", {"version": VERSION, "title": "Amélie"}, arrays)
    with safe_open(tmp_path / "file", "np") as file:
        assert json.loads(file.metadata()["penchant"])["title"] == "Amélie"
        for name, array in arrays.items():
            np.testing.assert_array_equal(file.get_tensor(name), array, strict=True)
    assert all(array.flags.aligned for array in tensor_file.read_arrays(tmp_path / "file", mapped=True)[1].values())


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    model = penchant.load(KEPT / "v1-ials.safetensors")
    model.save(tmp_path)
    monkeypatch.setattr("os.fsync", fill_the_disk)
    with pytest.raises(penchant.InputError, match="No space left"):
        model.forget("ann").save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]
    assert len(penchant.load(tmp_path).users) == len(model.users)


@pytest.mark.parametrize("name", sorted(set(SCORES.file)))
def test_a_released_file_is_saved_in_todays_format_and_scores_the_same(name, tmp_path):
    """Through the module, so that vectors kept in the file cannot hide a change in what the weights mean."""
    expected = SCORES[SCORES.file == name]
    penchant.Recommender(from_stored(Stored.read(KEPT / name))).save(tmp_path)
    model = penchant.load(tmp_path)
    assert model.inspect()["format_version"] == VERSION
    np.testing.assert_allclose(model.predict(expected[["user", "item", "time"]]).score, expected.score, atol=1e-4)
    assert load_file(tmp_path / "model.safetensors").keys() == {*model.inspect()["tensors"], "checksum"}


def test_a_change_to_any_part_of_a_file_is_noticed(tmp_path):
    penchant.load(KEPT / "v2-ials.safetensors").save(file := tmp_path / "model")
    whole = file.read_bytes()
    for place in range(0, len(whole), 53):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(penchant.InputError, match="not a whole"):
            penchant.load(file)


def test_a_model_loads_whole_while_it_is_replaced_and_outlives_its_file(tmp_path):
    models = [larger := penchant.load(KEPT / "v2-ials.safetensors"), larger.forget("ann")]
    larger.save(tmp_path)
    with ThreadPoolExecutor(1) as writer:
        saves = [writer.submit(model.save, tmp_path) for model in models * 30]
        while not saves[-1].done():
            assert len(penchant.load(tmp_path).users) in [len(model.users) for model in models]
    loaded = penchant.load(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"")
    assert loaded.recommend().equals(models[1].recommend())
