import multiprocessing
import os
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from penchant import InputError
from penchant.storage.atomic import replacing
from penchant.storage.locks import RUN_LOCK, locked_model, locked_run


def replace(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


def test_a_run_folder_has_one_writer(tmp_path):
    def claim():
        with locked_run(tmp_path / "out"):
            return [path.name for path in (tmp_path / "out").iterdir()]

    with ThreadPoolExecutor(1) as other:
        with locked_run(tmp_path / "out"), locked_model(tmp_path / "out"), pytest.raises(InputError, match="Another"):
            other.submit(claim).result()
        assert other.submit(claim).result() == [RUN_LOCK]


def test_a_link_keeps_pointing_to_its_replaced_target_whose_mode_stays(tmp_path):
    target, link = tmp_path / "v1", tmp_path / "current"
    replace(target, "old")
    (tmp_path / "plain").touch()
    assert target.stat().st_mode == (tmp_path / "plain").stat().st_mode
    target.chmod(0o640)
    link.symlink_to(target)
    replace(link, "new")
    assert link.is_symlink() and target.read_text() == "new" and stat.S_IMODE(target.stat().st_mode) == 0o640


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_next_write_removes_a_killed_writers_draft_but_not_a_living_ones(tmp_path):
    def die_while_writing():
        with replacing(tmp_path / "killed"):
            os.kill(os.getpid(), signal.SIGKILL)

    child = multiprocessing.get_context("fork").Process(target=die_while_writing)
    child.start()
    child.join()
    assert len(list(tmp_path.iterdir())) == 1
    with replacing(tmp_path / "slow") as draft:
        draft.write_text("slow")
        replace(tmp_path / "quick", "quick")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"slow": "slow", "quick": "quick"}
