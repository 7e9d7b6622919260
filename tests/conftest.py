import pandas as pd
import pytest
import torch
from torch.utils._pytree import tree_leaves

from penchant import kernels
from penchant.datamodules.data import synthetic
from penchant.training.global_state import thread_limit
from tests import HAS_GPU


@pytest.fixture(autouse=True)
def on_the_cpu_unless_asked(monkeypatch, request):
    if "cuda_run" not in request.fixturenames:
        monkeypatch.setattr("penchant.training.devices.has_gpu", lambda: False)


def _on_the_gpu(primitive):
    """Runs on copies, and brings back the results and whatever was changed in place."""

    def call(*arguments, **keywords):
        copies = kernels.moved(arguments, "cuda")
        result = primitive(*copies, **keywords)
        for ours, theirs in zip(tree_leaves(arguments), tree_leaves(copies), strict=True):
            if isinstance(ours, torch.Tensor) and not torch.equal(ours, theirs.cpu()):
                ours.detach().copy_(theirs)
        return kernels.moved(result, "cpu")

    return call


def _use_triton(monkeypatch):
    pytest.importorskip("triton")
    wrap = _on_the_gpu if HAS_GPU else lambda primitive: primitive
    monkeypatch.setattr(kernels, "choose", lambda primitive, _: wrap(kernels.cuda_twin(primitive)))


@pytest.fixture(params=["numba", "triton"])
def backend(request, monkeypatch):
    """Every primitive on CPU tensors, through one back end: Triton runs on the card or in its interpreter."""
    if request.param == "triton":
        _use_triton(monkeypatch)
    return request.param


@pytest.fixture
def cuda_run(monkeypatch):
    """Whole runs on the card or, with none, through the interpreter. Yields a way to call on the plain CPU."""
    choose = kernels.choose
    if not HAS_GPU:
        _use_triton(monkeypatch)
        for name in ("SET_ROUNDS", "SET_WAVES"):  # a wave with every term takes the interpreter half a second
            monkeypatch.setattr(f"penchant.kernels.cuda.feature_sgd.{name}", 2)

    def on_cpu(call, *arguments, **keywords):
        with monkeypatch.context() as patch:
            patch.setattr(kernels, "choose", choose)
            return call(*arguments, **keywords, device="cpu")

    return on_cpu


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
