import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import penchant
from penchant.datamodules.data.synthetic import generate

CAPABILITIES = 80, 90, 100  # Ampere, Hopper and Blackwell
SHARED_BYTES = 64 * 1024  # less than any of their models has for a block


@pytest.mark.usefixtures("triton_kernels")
def test_the_launches_of_real_fits_compile_with_no_spills(launches, tmp_path):
    service = generate(users=17, items=39, events=300)
    rows = service.events().drop(columns="plays")
    ranker = penchant.fit("ials", rows, epochs=1, cg_steps=1)
    ranker.recommend("ann", k=10), ranker.recommend(k=39, deny=[rows["item"][0]])
    penchant.fit("als", rows, epochs=1, factors=64)
    penchant.fit("bpr", rows, epochs=1, sampler="popularity", deterministic=True)
    penchant.fit("bpr", rows, epochs=1)
    penchant.fit("mf", rows, epochs=1)
    penchant.fit("svdfeature", rows, epochs=1, items=service.item_table())

    torch.save([tuple(launch) for launch in launches], tmp_path / "launches")
    command = [sys.executable, "-m", "tests.cuda.compile_launches", tmp_path / "launches", *map(str, CAPABILITIES)]
    printed = subprocess.check_output(
        command, env=os.environ | {"TRITON_INTERPRET": "0"}, cwd=Path(__file__).parents[2]
    )
    binaries = pd.DataFrame(map(json.loads, printed.splitlines()))
    assert set(zip(binaries.kernel, binaries.sm, strict=True)) == {
        (kernel, capability) for kernel in launches.kernels for capability in CAPABILITIES
    }
    assert binaries.query("spilled > 0 or shared > @SHARED_BYTES").to_dict("records") == []
