import hashlib
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import hydra
import pytest
from omegaconf import OmegaConf

from penchant import InputError
from penchant.training.composed import run_config

RATINGS = [(1, 1, 5, 881250949), (1, 2, 3, 881250950), (2, 1, 4, 881250951)]
FLAGS = "|0|1" + "|0" * 17
ARCHIVES = {
    "movielens_100k": ("\t", "", f"1|Café (1995)|01-Jan-1995||http://a{FLAGS}\n2|B|01-Jan-1995||http://b{FLAGS}\n"),
    "movielens_1m": ("::", "", "1::Café (1995)::Drama|War\n2::B::Drama\n"),
    "movielens_20m": (",", "userId,movieId,rating,timestamp\n", "movieId,title,genres\n1,Café (1995),War\n2,B,War\n"),
}


@pytest.fixture
def site(tmp_path):
    """A folder, and the address of a local server for it."""
    (tmp_path / "site").mkdir()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield tmp_path / "site", f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def preset(name, cache, *overrides, model="content"):
    with hydra.initialize_config_module("penchant.conf", version_base="1.3"):
        config = hydra.compose(
            "train", [f"data={name}", f"model={model}", f"data.cache={cache}", "out=x", f"name={model}", *overrides]
        )
    return run_config(OmegaConf.to_container(config, resolve=True))


@pytest.mark.parametrize("name", ARCHIVES)
def test_movielens_is_fetched_once_and_checked(name, site, tmp_path):
    (folder, address), (separator, header, items) = site, ARCHIVES[name]
    cache, url = tmp_path / "cache", f"data.downloads.path.url={address}/ml.zip"
    settings = preset(name, cache, url).data
    with zipfile.ZipFile(folder / "ml.zip", "w") as archive:
        lines = "".join(separator.join(map(str, row)) + "\n" for row in RATINGS)
        archive.writestr(settings.downloads["path"].member, header + lines)
        archive.writestr(settings.downloads["items"].member, items.encode(settings.encoding))
    with pytest.raises(InputError, match="MD5 hash"):
        preset(name, cache, url).dataset()
    assert not list(cache.iterdir())

    checksum = f"data.downloads.path.checksum=md5:{hashlib.md5((folder / 'ml.zip').read_bytes()).hexdigest()}"
    for _ in range(2):
        data = preset(name, cache, url, checksum).dataset()
        assert data.rows.values.tolist() == [5, 3, 4]
        assert data.metadata.titles.to_pylist() == ["Café (1995)", "B"]
        assert data.metadata.features.any()
        (folder / "ml.zip").unlink(missing_ok=True)


def test_gowalla_brings_its_test_file(site, tmp_path):
    folder, address = site
    overrides = [f"data.downloads.{name}.url={address}/{name}" for name in ("path", "test_path")]
    run_config = preset("gowalla", tmp_path, *overrides, "data.downloads.test_path.checksum=null", model="ials")
    with pytest.raises(InputError, match=r"(?s)404.*set data\.path"):
        run_config.dataset()
    (folder / "path").write_text("0 1 2\n1 2\n"), (folder / "test_path").write_text("1 1\n")
    assert (len(run_config.dataset().rows), len(run_config.dataset().test[0])) == (3, 1)
