from functools import partial

import pandas as pd
import pytest
import torch

from penchant import kernels
from penchant.datamodules.data import synthetic
from penchant.kernels.twins import cuda_twin, on_copies
from penchant.training.global_state import thread_limit
from tests import HAS_GPU


@pytest.fixture(autouse=True)
def on_the_cpu_unless_asked(monkeypatch):
    monkeypatch.setattr("penchant.training.devices.has_gpu", lambda: False)


def _use_triton(monkeypatch):
    pytest.importorskip("triton")
    device = torch.device("cuda" if HAS_GPU else "cpu")
    monkeypatch.setattr(kernels, "choose", lambda primitive, _: partial(on_copies, cuda_twin(primitive), device))


@pytest.fixture(params=["numba", "triton"])
def backend(request, monkeypatch):
    """Every primitive on CPU tensors, through one back end: Triton runs on the GPU or in its interpreter."""
    if request.param == "triton":
        _use_triton(monkeypatch)
        sizes = {"tiles.TILE_FLOATS": 2**19, "top_k.PROGRAMS": 3, "lookup.BLOCK": 4096, "sampling.BLOCK": 4096}
        for name, size in {} if HAS_GPU else sizes.items():  # the interpreter pays for each program
            monkeypatch.setattr(f"penchant.kernels.cuda.{name}", size)
    return request.param


@pytest.fixture
def few_waves(monkeypatch):
    """Each wave takes the interpreter a long time."""
    waves = "pairwise_sgd.WAVES", "feature_sgd.WAVES", "feature_sgd.SET_ROUNDS", "feature_sgd.SET_WAVES"
    for name in () if HAS_GPU else waves:
        monkeypatch.setattr(f"penchant.kernels.cuda.{name}", 2)


@pytest.fixture
def triton_kernels(monkeypatch, few_waves):
    """Every primitive on CPU tensors through Triton, with a GPU's tiles."""
    _use_triton(monkeypatch)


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
