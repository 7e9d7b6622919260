import pytest
import torch

from penchant.datamodules import synthetic
from penchant.scoped import thread_limit


@pytest.fixture(autouse=True)
def seeded_on_two_threads():
    torch.manual_seed(0)
    with thread_limit(2):
        yield


@pytest.fixture(scope="session")
def service():
    return synthetic.generate(users=400, items=390, events=20_000)


@pytest.fixture
def listens(service):
    return service.events()[["user", "item", "plays"]]


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write
