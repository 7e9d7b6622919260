import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import penchant
from penchant.serving.shortcut import answer

KEPT = Path(__file__).parent / "model_files"


@pytest.fixture(params=[("ials", {"popularity_damping": 0.3}), ("ials", {"confidence": "linear"}), ("bpr", {})])
def saved(request, listens, tmp_path):
    """With dislikes, rows below the bar, titles, and a user whose only row is no like."""
    name, settings = request.param
    rows = listens.assign(plays=listens.plays.where(listens.index % 9 > 0, -2))
    rows.loc[len(rows)] = "grump", rows["item"][0], 1
    items = rows[["item"]].drop_duplicates().iloc[5:].assign(title=lambda table: table["item"].str.upper())
    penchant.fit(name, rows, items=items, min_value=2, factors=8, epochs=4, **settings).save(tmp_path)
    return tmp_path, penchant.load(tmp_path), rows["item"].unique().tolist()


def assert_same(path, model, verb, **question):
    pd.testing.assert_frame_equal(
        answer(path, verb, **question), getattr(model, verb)(**question), atol=2e-5, rtol=1e-3
    )


def test_each_verb_gives_what_the_whole_model_gives(saved):
    path, model, items = saved
    users = ["ann", "nobody", "grump", "bo"]
    assert_same(path, model, "recommend", users=users, k=10, allow=None, deny=items[:50], exclude_seen=True)
    assert_same(path, model, "recommend", users=users, k=999, allow=items[:9], deny=None, exclude_seen=False)
    assert_same(path, model, "similar", item=items[0], k=7, user=None)
    assert_same(path, model, "similar", item=None, k=7, user="ann")
    for user in ("ann", "grump"):
        assert_same(path, model, "explain", user=user, item=items[3])
    pairs = pd.DataFrame({"user": np.repeat(users, 3), "item": [items[0], "nothing", items[7]] * 4})
    pairs.to_csv(path / "pairs.csv", index=False)
    assert_same(path, model, "predict", pairs=path / "pairs.csv")


def test_old_files_take_the_shortcut_and_other_models_do_not():
    model = penchant.load(path := KEPT / "v1-ials.safetensors")
    assert_same(path, model, "explain", user="ann", item=model.items.text[0].as_py())
    assert answer(KEPT / "v2-softmax.safetensors", "similar", item=None, k=3, user="ann") is None


@pytest.mark.parametrize("line", ["recommend --user ann", "similar --user ann", "predict pairs.csv"])
def test_a_small_command_imports_no_torch(line, tmp_path):
    (tmp_path / "pairs.csv").write_text("user,item\nann,a\n")
    verb, *rest = line.split()
    command = [sys.executable, "-X", "importtime", "-m", "penchant", verb, KEPT / "v1-bpr.safetensors", *rest]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "score" in done.stdout and " pandas\n" in done.stderr and " torch\n" not in done.stderr


@pytest.mark.parametrize("name", ["weights.user_factors", "history.indices", "history.indptr"])
def test_a_file_that_the_whole_model_refuses_is_refused(name, tmp_path):
    with safe_open(KEPT / "v1-bpr.safetensors", "numpy") as file:
        tensors, about = {key: file.get_tensor(key) for key in file.keys()}, file.metadata()  # noqa: SIM118
    tensors[name] = -1 - tensors[name] if name == "history.indices" else tensors[name][1:]
    save_file(tensors, tmp_path / "broken", about)
    with pytest.raises(penchant.InputError, match="not a whole"):
        answer(tmp_path / "broken", "recommend", users=["ann"], k=3, allow=None, deny=None, exclude_seen=True)


def test_a_quick_exit_keeps_the_status_and_loses_no_output(tmp_path, monkeypatch):
    def run(*arguments, **streams):
        return subprocess.run([sys.executable, "-m", "penchant", *arguments], cwd=tmp_path, text=True, **streams)

    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    question = "similar", KEPT / "v1-bpr.safetensors", "-k", "2", "--user"
    assert run(*question, "ann", capture_output=True).stdout.count("\n") == 3
    assert run(*question, "nobody", capture_output=True).returncode == 1
    (tmp_path / "noisy.py").write_text("log = open('log', 'w')\nlog.write('kept')")
    assert run("--plugin", "noisy", *question, "ann", capture_output=True).returncode == 0
    assert (tmp_path / "log").read_text() == "kept"
