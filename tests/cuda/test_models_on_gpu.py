"""Every model and verb, on the GPU or, with none, on a pretend one."""

import pandas as pd
import pytest
import torch

import penchant
from penchant.conf.defaults import model_names
from penchant.datamodules.data.synthetic import generate
from penchant.training.config import RunConfig
from penchant.training.pipeline import read, train
from tests.cuda.pretend import GPU, DeviceError

SERVICE = generate(users=60, items=52, events=2000)
ROWS = SERVICE.events().drop(columns="plays")
OLD, NEW = ROWS[::2], ROWS[1::2]
ITEM = OLD["item"].iloc[0]
VERBS = {
    "recommend": lambda model: model.recommend(["ann", "stranger"], k=3, deny=[ITEM]),
    "recommend from a history": lambda model: model.recommend(history=NEW[:9], k=3),
    "recommend at a time": lambda model: model.recommend("ann", time=OLD["time"].iloc[-1]),
    "predict": lambda model: model.predict(NEW[:9]),
    "similar items": lambda model: model.similar(ITEM),
    "similar users": lambda model: model.similar(user="ann"),
    "explain": lambda model: model.explain("ann", ITEM),
    "audience": lambda model: model.audience(ITEM, k=3),
    "evaluate": lambda model: model.evaluate(NEW),
    "forget": lambda model: model.forget("ann", items=[ITEM]).predict(NEW[:9]),
    "update": lambda model: len(model.update(NEW[:99], epochs=1).users),
}
CASES = [(name, {}) for name in sorted(model_names() - {"ensemble"})]
CASES += [
    ("ensemble", {"members": ["ials", "itemknn"], "trees": 3}),
    ("ensemble", {"members": ["mf", "bias"], "trees": 3, "blend_folds": 2, "blender": "network"}),
    ("ials", {"split": "users", "path": generate(users=200, items=52, events=4000).events()[OLD.columns]}),
    ("bpr", {"optimizer": "adam"}),
]


def answer(verb, model):
    try:
        result = verb(model)
    except penchant.InputError as refusal:  # not every model has every verb
        return str(refusal)
    return result.select_dtypes("float").to_numpy() if isinstance(result, pd.DataFrame) else result


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("name", "settings"), CASES, ids=[name for name, _ in CASES])
def test_a_model_trains_on_the_gpu_and_answers_there_as_on_the_cpu(name, settings, tmp_path):
    settings = {"path": OLD, "items": SERVICE.item_table(), "min_value": 3, **settings}
    config = RunConfig.from_keywords(name, settings, epochs=1)
    trained = train(config, *read(config))
    assert trained.metrics["device"] == "cuda" and "test" in trained.metrics
    trained.save(path := tmp_path / "model.safetensors")
    verbs = VERBS | {"export": lambda model: model.export(tmp_path)}
    with torch._C.DisableTorchFunction():  # the pretend GPU slows every operation
        model = penchant.load(path, device="cpu")
        expected = {title: answer(verb, model) for title, verb in verbs.items()}
    model = penchant.load(path, device="cuda")
    for title, verb in verbs.items():
        tolerance = 1 if title == "recommend from a history" and name == "bpr" else 0.01  # it draws negatives
        assert answer(verb, model) == pytest.approx(expected[title], abs=tolerance, nan_ok=True), title


@pytest.mark.usefixtures("pretend_gpu")
@pytest.mark.parametrize(
    "fault",
    [
        lambda ones: ones + torch.ones(3),
        lambda ones: torch.cat([ones[1:], torch.zeros(2)]),
        lambda ones: torch.ones(3)[ones.long()],
        lambda ones: torch.zeros(()).add_(ones.sum()),
        lambda ones: ones.__setitem__(ones > 0, torch.ones(3)),
        lambda ones: torch.nn.Parameter(ones).detach().numpy(),
        lambda ones: torch.nn.Linear(3, 1)(ones),
        lambda ones: torch.rand(3, device=ones.device, generator=torch.Generator()),
    ],
)
def test_the_pretend_gpu_fails_where_a_real_one_would(fault):
    with pytest.raises(DeviceError):
        fault(torch.ones(3).to(GPU))
