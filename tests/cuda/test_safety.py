"""What stands between a faulty GPU and a wrong model."""

import pytest
import torch

import penchant
from penchant import kernels
from penchant.cli import doctor
from penchant.datamodules.data.synthetic import generate
from penchant.errors import GPUFault
from penchant.kernels import twins
from penchant.kernels.trials import TRIALS
from penchant.models import Ensemble
from penchant.training import devices
from tests import HAS_GPU
from tests.cuda.pretend import GPU

ROWS = generate(users=60, items=52, events=2000).events()[["user", "item", "rating"]]


@pytest.fixture
def wrong_kernel(pretend_gpu, monkeypatch):
    """An unchecked `forest` that is 5% off."""
    (pretend_gpu / "forest").unlink()
    right = twins.cuda_twin(twins.PRIMITIVES["forest"])
    monkeypatch.setattr("penchant.kernels.cuda.forest.forest", lambda *arguments: 1.05 * right(*arguments))


@pytest.mark.usefixtures("gpu", "launches", "few_waves")
@pytest.mark.parametrize("name", sorted({TRIALS[name].__name__ for name in twins.PRIMITIVES}))
def test_every_twin_passes_its_check(name, monkeypatch):
    if not HAS_GPU:  # the interpreter pays for each program
        monkeypatch.setattr("penchant.kernels.cuda.tiles.TILE_FLOATS", 2**19)
        monkeypatch.setattr("penchant.kernels.cuda.sampling.BLOCK", 2**16)
    assert twins.disagreement(name, GPU) is None


def test_a_pass_is_kept_for_that_gpu_and_driver(pretend_gpu, monkeypatch):
    checked = []
    monkeypatch.setattr(twins, "disagreement", lambda name, device: checked.append(name))
    for gpu in ("old driver", "old driver", "new driver"):
        monkeypatch.setattr(twins, "describe_gpu", lambda device, gpu=gpu: gpu)
        twins._passes.cache_clear(), twins._fault.cache_clear()  # as in a new process
        twins.require_agreement(GPU, "find")
    assert checked == ["find", "find"]


@pytest.mark.usefixtures("wrong_kernel")
def test_with_a_wrong_kernel_an_automatic_choice_goes_on_on_the_cpu(caplog):
    assert penchant.fit("ials", ROWS, epochs=1).metrics["device"] == "cpu"
    assert caplog.text.count("Using the CPU, not the GPU: the forest kernel gives other results") == 1


@pytest.mark.usefixtures("wrong_kernel")
def test_with_a_wrong_kernel_a_gpu_that_was_asked_for_is_an_error():
    with pytest.raises(GPUFault, match=r"forest kernel gives other results.*accelerator=cpu"):
        penchant.fit("ials", ROWS, epochs=1, device="cuda")
    with pytest.raises(GPUFault):  # as under a user's own Trainer, which never asks Penchant for a device
        TRIALS["forest"](lambda name, *arguments: kernels.forest(*kernels.moved(arguments, GPU)))


def test_a_kernel_that_crashes_is_a_fault(pretend_gpu, monkeypatch):
    (pretend_gpu / "find").unlink()
    monkeypatch.setattr("penchant.kernels.cuda.lookup._find", None)
    with pytest.raises(GPUFault, match="find kernel failed with TypeError"):
        devices.choose_device("cuda")


def test_without_triton_an_automatic_choice_is_the_cpu(pretend_gpu, monkeypatch, caplog):
    monkeypatch.setattr(twins, "_passes", lambda device: __import__("no_triton"))
    assert devices.choose_device().type == "cpu"
    assert "Triton cannot be imported" in caplog.text


@pytest.mark.usefixtures("pretend_gpu")
def test_scores_that_the_cpu_does_not_confirm_are_an_error(monkeypatch):
    """The kernel has passed its check, and goes wrong only on the real model."""
    twin_of = kernels.cuda_twin

    def twin(primitive):
        if primitive.__name__ != "top_k":
            return twin_of(primitive)
        return lambda queries, *rest: twin_of(primitive)(queries.roll(1, 1), *rest)

    monkeypatch.setattr(kernels, "cuda_twin", twin)
    with pytest.raises(GPUFault, match="scores for the trained ials differ"):
        penchant.fit("ials", ROWS)


@pytest.mark.usefixtures("pretend_gpu")
def test_a_job_too_large_for_the_gpu_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(devices, "free_bytes", lambda device: 2**29)
    with pytest.raises(penchant.InputError, match=r"needs about 2\.0 GiB, but 0\.5 GiB are free.*accelerator=cpu"):
        penchant.fit("ials", ROWS, epochs=1)


@pytest.mark.usefixtures("pretend_gpu")
def test_running_out_of_gpu_memory_says_what_to_do(monkeypatch):
    def full(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(kernels, "least_squares", full)
    with pytest.raises(penchant.InputError, match=r"GPU ran out of memory\. Use fewer factors"):
        penchant.fit("ials", ROWS, epochs=1)


def test_asking_for_a_missing_gpu_says_so():
    with pytest.raises(penchant.InputError, match="no CUDA device"):
        penchant.fit("ials", ROWS, device="cuda")


def test_deterministic_covers_the_blending(monkeypatch):
    modes, pool = set(), Ensemble.pool
    monkeypatch.setattr(
        Ensemble, "pool", lambda *rest: modes.add(torch.are_deterministic_algorithms_enabled()) or pool(*rest)
    )
    penchant.fit("ensemble", ROWS, members=["popular", "itemknn"], trees=1, deterministic=True)
    assert modes == {True}


@pytest.mark.usefixtures("wrong_kernel")
def test_the_doctor_names_a_wrong_kernel(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "BENCHMARK_SHAPE", (60, 52, 500))
    monkeypatch.setattr(twins, "PRIMITIVES", {name: twins.PRIMITIVES[name] for name in ("forest", "group_by")})
    assert not doctor.print_report()
    report = " ".join(capsys.readouterr().out.split())
    assert "forest FAILED" in report and "group_by ok" in report and "gpu Pretend" in report
    assert "ials on cpu" in report and "on cuda" not in report
