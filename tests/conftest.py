import pandas as pd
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


@pytest.fixture
def ratings(service):
    return service.events().drop(columns="plays")


@pytest.fixture
def five_films():
    """Users 1 and 2 like romance, and users 3 and 4 action. Nobody has rated film 6."""
    stars = {1: [5, 5, None, 0, 0], 2: [5, None, 4, 0, 0], 3: [0, None, 0, 5, 5], 4: [0, 0, None, 4, None]}
    rows = [
        (user, f"film{n}", each) for user, row in stars.items() for n, each in enumerate(row, 1) if each is not None
    ]
    traits = {"romance": [1, 0.9, 1, 0, 0.1, 0], "action": [0, 0.1, 0, 1, 0.9, 1]}
    return pd.DataFrame(rows, columns=["user", "item", "rating"]), pd.DataFrame(
        {"item": [f"film{n}" for n in range(1, 7)], **traits}
    )
